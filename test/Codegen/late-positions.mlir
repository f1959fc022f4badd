// Positions 2,048 and 2,049 are one number in fp16, and all from 2,040 to 2,056 are in bf16.
// REQUIRES: cuda
// RUN: gptc-opt %s --gpt-pipeline='cuda precision=bf16 loss-chunk=0' | gptc-emit cuda-emulated -o %t
// RUN: %t logits | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='cuda precision=fp16 loss-chunk=0' | gptc-emit cuda-emulated -o %t
// RUN: %t logits | FileCheck %s

!ids = tensor<?x2050xi32>
!pairs = tensor<?x2050x1x2xf32>
!angles = tensor<2050x1x1xf32>
!logits = tensor<?x2050x4xf32>

gpt.state parameter @ones : tensor<4x2xf32> init #gpt.fill<1.0>
gpt.state parameter @zeros : tensor<4x4xf32> init #gpt.fill<0.0>

// The first pair of lanes turns a radian a position, so (1, 1) becomes (cos - sin, cos + sin):
// (1.2628, 0.6367) at 2,048, and (0.1465, 1.4066) at 2,049.
// CHECK:      1.26
// CHECK-NEXT: 0.636
// CHECK-NEXT: 0.146
// CHECK-NEXT: 1.406
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %ones = gpt.read @ones : tensor<4x2xf32>
  %rows = gpt.embedding %ones, %tokens : (tensor<4x2xf32>, !ids) -> tensor<?x2050x2xf32>
  %pairs = gpt.reshape %rows : (tensor<?x2050x2xf32>) -> !pairs
  %cos, %sin = gpt.rotary_table {frequencies = array<f32: 1.0>} : !angles, !angles
  %turned = gpt.rotary %pairs, %cos, %sin : (!pairs, !angles, !angles) -> !pairs
  %early, %late = gpt.split %turned {dimension = 1}
      : (!pairs) -> (tensor<?x2048x1x2xf32>, tensor<?x2x1x2xf32>)
  %row = gpt.reshape %late : (tensor<?x2x1x2xf32>) -> tensor<?x1x4xf32>
  %zeros = gpt.read @zeros : tensor<4x4xf32>
  %blank = gpt.embedding %zeros, %tokens : (tensor<4x4xf32>, !ids) -> !logits
  %logits = gpt.add %blank, %row : (!logits, tensor<?x1x4xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
