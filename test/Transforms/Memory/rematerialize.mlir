// RUN: gptc-opt %s --gpt-autodiff --gpt-rematerialize | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!g = tensor<8xf32>
!ids = tensor<4xi32>

gpt.state parameter @w : !w
gpt.state parameter @gain : !g
gpt.state input @data : !x

// The weight's gradient waits, so that GELU is redone beside its own gradient.
// CHECK-LABEL: func.func @activation
// CHECK:         %[[H:.*]] = gpt.embedding
// CHECK:         %[[DY:.*]] = gpt.cross_entropy_grad
// CHECK-NEXT:    %[[DG:.*]] = gpt.matmul %[[DY]]
// CHECK-NEXT:    %[[AGAIN:.*]] = gpt.gelu %[[H]] {gpt.origin = #gpt.origin<backward
// CHECK-NEXT:    gpt.gelu_grad %[[H]], %[[DG]]
// CHECK-NEXT:    gpt.matmul %[[DY]], %[[AGAIN]] {{.*}}transpose_lhs
// CHECK-NEXT:    gpt.accumulate @w.gradient
func.func @activation(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %h = gpt.embedding %w, %t : (!w, !ids) -> !x
  %g = gpt.gelu %h : (!x) -> !x
  %y = gpt.linear %g, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: func.func @norm
// CHECK:         gpt.cross_entropy_grad
// CHECK:         %[[AGAIN:.*]] = gpt.rms_norm
// CHECK-NEXT:    gpt.norm_grad
// CHECK:         gpt.matmul %{{.*}}, %[[AGAIN]] {{.*}}transpose_lhs
func.func @norm(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %gain = gpt.read @gain : !g
  %h = gpt.embedding %w, %t : (!w, !ids) -> !x
  %n = gpt.rms_norm %h, %gain {epsilon = 1.0e-5} : (!x, !g) -> !x
  %y = gpt.linear %n, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// GELU's input is not kept either, but can be redone from what the norm's gradient keeps.
// CHECK-LABEL: func.func @chain
// CHECK:         %[[H:.*]] = gpt.embedding
// CHECK:         gpt.cross_entropy_grad
// CHECK:         %[[N:.*]] = gpt.rms_norm %[[H]]
// CHECK:         gpt.gelu %[[N]]
func.func @chain(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %gain = gpt.read @gain : !g
  %h = gpt.embedding %w, %t : (!w, !ids) -> !x
  %n = gpt.rms_norm %h, %gain {epsilon = 1.0e-5} : (!x, !g) -> !x
  %g = gpt.gelu %n : (!x) -> !x
  %y = gpt.linear %g, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// Nothing else keeps GELU's input, so redoing it would only swap one tensor for another.
// CHECK-LABEL: func.func @input_is_not_kept
// CHECK:         gpt.cross_entropy_grad
// CHECK-NOT:     gpt.gelu
func.func @input_is_not_kept(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %data = gpt.read @data : !x
  %h = gpt.add %data, %data : (!x, !x) -> !x
  %g = gpt.gelu %h : (!x) -> !x
  %y = gpt.linear %g, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: func.func @products_are_not_cheap
// CHECK:         gpt.cross_entropy_grad
// CHECK-NOT:     gpt.linear
func.func @products_are_not_cheap(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %data = gpt.read @data : !x
  %h = gpt.linear %data, %w : (!x, !w) -> !x
  %y = gpt.linear %h, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}
