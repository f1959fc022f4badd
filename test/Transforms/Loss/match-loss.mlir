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

// The bias and the scale become extras, and the constant moves inside.
// CHECK-LABEL: func.func @transformed
// CHECK-SAME:    %[[B:[^:]*]]: tensor<16xf32>, %[[S:[^:]*]]: tensor<f32>
// CHECK:         %{{.*}}, %{{.*}} = gpt.linear_cross_entropy {{.*}}, %[[B]], %[[S]] {{.*}}label_smoothing
// CHECK-NEXT:    ^bb0(%[[LOGIT:.*]]: tensor<f32>, %[[BIAS:.*]]: tensor<f32>, %[[SCALE:.*]]: tensor<f32>)
// CHECK-NEXT:      %[[BIASED:.*]] = gpt.add %[[LOGIT]], %[[BIAS]]
// CHECK-NEXT:      %[[CAP:.*]] = gpt.constant 3.0
// CHECK-NEXT:      %[[SCALED:.*]] = gpt.mul %[[BIASED]], %[[SCALE]]
// CHECK-NEXT:      %[[BOUNDED:.*]] = gpt.tanh %[[SCALED]]
// CHECK-NEXT:      gpt.mul %[[BOUNDED]], %[[CAP]]
func.func @transformed(%x: !x, %w: !w, %b: tensor<16xf32>, %s: tensor<f32>, %t: !ids) -> tensor<f32> {
  %cap = gpt.constant 30.0 : tensor<f32>
  %0 = gpt.linear %x, %w, %b : (!x, !w, tensor<16xf32>) -> !logits
  %1 = gpt.mul %0, %s : (!logits, tensor<f32>) -> !logits
  %2 = gpt.tanh %1 : (!logits) -> !logits
  %3 = gpt.mul %2, %cap : (!logits, tensor<f32>) -> !logits
  %4:2 = gpt.cross_entropy %3, %t {label_smoothing = 0.1} : (!logits, !ids) -> (tensor<f32>, tensor<f32>)
  return %4#1 : tensor<f32>
}

// CHECK-LABEL: func.func @logits_used_again
// CHECK-NOT: gpt.linear_cross_entropy
func.func @logits_used_again(%x: !x, %w: !w, %t: !ids) -> (tensor<f32>, !logits) {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  %1 = gpt.cross_entropy %0, %t : (!logits, !ids) -> tensor<f32>
  // 4 × 16 × 4 bytes
  // expected-remark @+1 {{because the logits are also used by func.return; the logits take 256 B}}
  return %1, %0 : tensor<f32>, !logits
}

func.func @not_pointwise(%x: !x, %w: !w, %t: !ids) -> tensor<f32> {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  // expected-remark @+1 {{pass through gpt.softmax, which is not pointwise}}
  %1 = gpt.softmax %0 : (!logits) -> !logits
  %2 = gpt.cross_entropy %1, %t : (!logits, !ids) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func @two_projections(%x: !x, %w: !w, %v: !w, %t: !ids) -> tensor<f32> {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  %1 = gpt.linear %x, %v : (!x, !w) -> !logits
  // expected-remark @+1 {{the logits come from two projections}}
  %2 = gpt.add %0, %1 : (!logits, !logits) -> !logits
  %3 = gpt.cross_entropy %2, %t : (!logits, !ids) -> tensor<f32>
  return %3 : tensor<f32>
}

func.func @scale_for_each_token(%x: !x, %w: !w, %s: tensor<4x1xf32>, %t: !ids) -> tensor<f32> {
  %0 = gpt.linear %x, %w : (!x, !w) -> !logits
  // expected-remark @+1 {{combines the logits with more than a scalar or a row}}
  %1 = gpt.mul %0, %s : (!logits, tensor<4x1xf32>) -> !logits
  %2 = gpt.cross_entropy %1, %t : (!logits, !ids) -> tensor<f32>
  return %2 : tensor<f32>
}
