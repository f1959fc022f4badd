// Grouped heads with dropout, after rotary positions, which autodiff has to decompose.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0 fuse=false' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!q = tensor<?x5x4x6xf32>
!kv = tensor<?x5x2x6xf32>
!wide = tensor<?x5x24xf32>
!narrow = tensor<?x5x12xf32>
!angles = tensor<5x1x3xf32>

// CHECK: query agrees
gpt.state parameter @query : tensor<5x24xf32> init #gpt.normal<1.0>
// CHECK: key agrees
gpt.state parameter @key : tensor<5x12xf32> init #gpt.normal<1.0>
// CHECK: value agrees
gpt.state parameter @value : tensor<5x12xf32> init #gpt.normal<1.0>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !wide) {
  %cos, %sin = gpt.rotary_table {frequencies = array<f32: 1.0, 0.46, 0.22>} : !angles, !angles
  %tq = gpt.read @query : tensor<5x24xf32>
  %tk = gpt.read @key : tensor<5x12xf32>
  %tv = gpt.read @value : tensor<5x12xf32>
  %0 = gpt.embedding %tq, %tokens : (tensor<5x24xf32>, !ids) -> !wide
  %1 = gpt.embedding %tk, %tokens : (tensor<5x12xf32>, !ids) -> !narrow
  %2 = gpt.embedding %tv, %tokens : (tensor<5x12xf32>, !ids) -> !narrow
  %3 = gpt.reshape %0 : (!wide) -> !q
  %4 = gpt.reshape %1 : (!narrow) -> !kv
  %v = gpt.reshape %2 : (!narrow) -> !kv
  %q = gpt.rotary %3, %cos, %sin : (!q, !angles, !angles) -> !q
  %k = gpt.rotary %4, %cos, %sin : (!kv, !angles, !angles) -> !kv
  %o, %statistics = gpt.attention %q, %k, %v {scale = 0.5, dropout = 0.25}
      : (!q, !kv, !kv) -> (!q, tensor<?x4x5xf32>)
  %logits = gpt.reshape %o : (!q) -> !wide
  %loss = gpt.cross_entropy %logits, %targets : (!wide, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !wide
}
