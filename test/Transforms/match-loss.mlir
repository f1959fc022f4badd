// RUN: gptc-opt %s -verify-diagnostics --gpt-match-loss | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<16x8xf32>
!ids = tensor<4xi32>
!logits = tensor<4x16xf32>

// CHECK-LABEL: func.func @projection_then_loss
// CHECK-SAME:    (%[[X:.*]]: tensor<4x8xf32>, %[[W:.*]]: tensor<16x8xf32>, %[[T:.*]]: tensor<4xi32>)
// CHECK-NEXT:    %[[LOSS:.*]] = gpt.linear_cross_entropy %[[X]], %[[W]], %[[T]] {classes = 13 : i64
// CHECK-NEXT:    return %[[LOSS]]
func.func @projection_then_loss(%x: !x, %w: !w, %t: !ids) -> tensor<f32> {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  %1 = gpt.cross_entropy %0, %t {classes = 13} : (!logits, !ids) -> tensor<f32>
  return %1 : tensor<f32>
}

// CHECK-NOT: gpt.linear_cross_entropy
func.func @logits_used_again(%x: !x, %w: !w, %t: !ids) -> (tensor<f32>, !logits) {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  // 4 × 16 × 4 bytes
  // expected-remark @+1 {{because the logits have another use; the logits take 256 B}}
  %1 = gpt.cross_entropy %0, %t : (!logits, !ids) -> tensor<f32>
  return %1, %0 : tensor<f32>, !logits
}

func.func @bias(%x: !x, %w: !w, %b: tensor<16xf32>, %t: !ids) -> tensor<f32> {
  %0 = gpt.linear %x, %w, %b : (!x, !w, tensor<16xf32>) -> !logits
  // expected-remark @+1 {{because the projection has a bias}}
  %1 = gpt.cross_entropy %0, %t : (!logits, !ids) -> tensor<f32>
  return %1 : tensor<f32>
}

func.func @no_projection(%logits: !logits, %t: !ids) -> tensor<f32> {
  // expected-remark @+1 {{do not come straight from gpt.linear}}
  %1 = gpt.cross_entropy %logits, %t : (!logits, !ids) -> tensor<f32>
  return %1 : tensor<f32>
}
