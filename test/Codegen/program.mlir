// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2' | gptc-emit cpu | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 cuda' | gptc-emit cuda | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: gptc-opt %s --gpt-pipeline | not gptc-emit cuda 2>&1 | FileCheck %s --check-prefix=UNCONFIGURED
// RUN: gptc-opt %s --gpt-pipeline | sed 's/math.sqrt/math.cbrt/' | not gptc-emit cpu 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNCONFIGURED: error: has not been configured for CUDA
// UNKNOWN: error: 'math.cbrt' op cannot be emitted

!ids = tensor<?x4xi32>
!x = tensor<?x4x128xf32>
!logits = tensor<?x4x64xf32>

gpt.state parameter @table : tensor<64x128xf32> init #gpt.normal<0.02>
gpt.state parameter @gain : tensor<128xf32> init #gpt.fill<1.0>

// CPU:        #include "runtime/cpu/Kernels.h"
// CUDA:       #include "runtime/cuda/Kernels.h"
//             Only the library kernels that it uses.
// CPU-NEXT:   #include "runtime/cpu/Matmul.h"
// CPU-NEXT:   #include "runtime/cpu/Scatter.h"
// CUDA-NEXT:  #include "runtime/cuda/MatmulKernels.h"
// CUDA-NEXT:  #include "runtime/cuda/ScatterKernels.h"
// CHECK-NOT:  #include

// CPU:        using embedding_rms_norm_team = Team<128>;
// CUDA:       using embedding_rms_norm_team = Team<128, 32, 4>;
// CUDA-NEXT:  __global__ void __launch_bounds__(embedding_rms_norm_team::blockThreads)
// CHECK-NEXT: embedding_rms_norm(Rows rows, const int32_t *in0, const float *in1, const float *in2, float *out0, float *out1) {
// CHECK:        const auto [[ID:v[0-9]+]] = loadScalar(in0 + row);
// CHECK-NEXT:   auto reduce0 = team.sum();
// CHECK-NEXT:   team.sweep([&](auto lanes) {
//               The id is widened before it is multiplied.
// CHECK-NEXT:     lanes.load(in1 + int64_t{[[ID]]} * 128);
// CPU:            lanes.store(out0 + row * 128,
// CUDA-NOT:       lanes.store
// CHECK:          reduce0.add(lanes,
//                 Stores wait, so that several steps' loads are in flight together.
// CUDA-NEXT:      return [=] {
// CUDA-NEXT:        lanes.store(out0 + row * 128,
// CUDA-NEXT:      };
// CHECK-NEXT:   });
// CHECK-NEXT:   reduce0.finish();
//               A constant reads back exactly.
// CHECK:        + 0.12345679F;

// CHECK:      {"head", "matmul",
// CHECK-NEXT:   makeMatmul(device, {.m = 8, .n = 64, .k = 128, .transposeA = false, .transposeB = true,
// CHECK:      makeRowKernel<kernels::rms_norm_grad, kernels::rms_norm_grad_team>(device, {{\{\{}}128, true}})

// CHECK:      constexpr LaunchInfo lastLaunches[]
// CHECK:        // forward: embedding_rms_norm
// CHECK:        // loss: cross_entropy_cross_entropy_grad
// CHECK:        // backward: embedding_dw
// CHECK:        // update: adamw
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @table : tensor<64x128xf32>
  %gain = gpt.read @gain : tensor<128xf32>
  %0 = gpt.embedding %table, %tokens : (tensor<64x128xf32>, !ids) -> !x
  %1 = gpt.rms_norm %0, %gain {epsilon = 0.123456789} : (!x, tensor<128xf32>) -> !x
  %logits = gpt.linear %1, %table : (!x, tensor<64x128xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
