// RUN: gptc-opt %s -split-input-file -verify-diagnostics --gpt-autodiff | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!ids = tensor<4xi32>

// Only a parameter that the loss depends on gets a gradient.
// CHECK:      gpt.state parameter @w
// CHECK-NEXT: gpt.state gradient @w.gradient : tensor<8x8xf32> of @w
// CHECK-NEXT: gpt.state parameter @unused
// CHECK-NEXT: gpt.state input @data
// CHECK-NEXT: func.func
gpt.state parameter @w : !w
gpt.state parameter @unused : !w
gpt.state input @data : !x

// Each use adds its share at once, and the data, which is no parameter, gets no GEMM.
// CHECK-SAME:  @weight_used_twice(%{{.*}}: tensor<4xi32>, %[[SEED:.*]]: tensor<f32>)
// CHECK:         %[[W:.*]] = gpt.read @w
// CHECK:         %[[X:.*]] = gpt.read @data
// CHECK:         %[[H:.*]] = gpt.linear %[[X]], %[[W]]
// CHECK:         %[[DY:.*]] = gpt.cross_entropy_grad %{{.*}}, %{{.*}}, %[[SEED]] {gpt.origin = #gpt.origin<backward "cross_entropy_grad">}
// CHECK-NEXT:    %[[DW1:.*]] = gpt.matmul %[[DY]], %[[H]] {{.*}}transpose_lhs
// CHECK-NEXT:    gpt.accumulate @w.gradient, %[[DW1]]
// CHECK-NEXT:    %[[DH:.*]] = gpt.matmul %[[DY]], %[[W]]
// CHECK-NEXT:    %[[DW0:.*]] = gpt.matmul %[[DH]], %[[X]] {{.*}}transpose_lhs
// CHECK-NEXT:    gpt.accumulate @w.gradient, %[[DW0]]
// CHECK-NEXT:    return
func.func @weight_used_twice(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %x = gpt.read @data : !x
  %h = gpt.linear %x, %w : (!x, !w) -> !x
  %y = gpt.linear %h, %w : (!x, !w) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: func.func @residual_gradients_add
// CHECK:         %[[DY:.*]] = gpt.cross_entropy_grad
// CHECK-NEXT:    %[[BRANCH:.*]] = gpt.gelu_grad %{{.*}}, %[[DY]]
// CHECK-NEXT:    %[[DX:.*]] = gpt.add %[[DY]], %[[BRANCH]]
// CHECK-NEXT:    gpt.embedding_grad %{{.*}}, %[[DX]]
func.func @residual_gradients_add(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %x = gpt.embedding %w, %t : (!w, !ids) -> !x
  %h = gpt.gelu %x : (!x) -> !x
  %y = gpt.add %x, %h : (!x, !x) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: func.func @not_asked
// CHECK-NEXT:    gpt.read
// CHECK-NEXT:    gpt.gelu
// CHECK-NEXT:    return
func.func @not_asked() -> !w {
  %w = gpt.read @w : !w
  %0 = gpt.gelu %w : (!w) -> !w
  return %0 : !w
}

// -----

gpt.state parameter @w : tensor<f32>
func.func @no_rule(%seed: tensor<f32>) {
  %w = gpt.read @w : tensor<f32>
  // expected-error @+1 {{has no gradient, but lies between a parameter and the loss}}
  %loss = arith.negf %w : tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// -----

func.func @constant_loss(%loss: tensor<f32>) {
  // expected-error @+1 {{the loss depends on no parameter}}
  gpt.backward %loss, %loss : tensor<f32>, tensor<f32>
  return
}
