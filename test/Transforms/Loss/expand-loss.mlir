// RUN: gptc-opt %s -verify-diagnostics --gpt-expand-loss=chunk=4 | FileCheck %s

!x = tensor<2x3x8xf32>
!w = tensor<16x8xf32>
!ids = tensor<2x3xi32>
!s = tensor<f32>
gpt.state gradient @dw : !w
gpt.state counter @sum : !s

// Six tokens make chunks of 4 and 2, each with three GEMMs.
// CHECK-LABEL: func.func @with_gradient
// CHECK:         %[[X:.*]]:2 = gpt.split {{.*}} -> (tensor<4x8xf32>, tensor<2x8xf32>)
// CHECK:         %[[T:.*]]:2 = gpt.split
// CHECK-NEXT:    %[[LOGITS:.*]] = gpt.linear %[[X]]#0, {{.*}} -> tensor<4x16xf32>
// CHECK-NEXT:    %[[LOSS:.*]] = gpt.cross_entropy %[[LOGITS]], %[[T]]#0 {classes = 13
// CHECK-NEXT:    gpt.accumulate @sum, %[[LOSS]]
// CHECK-NEXT:    %[[G:.*]] = gpt.cross_entropy_grad %[[LOGITS]], %[[T]]#0, %{{.*}} {classes = 13
// CHECK-NEXT:    %[[DW:.*]] = gpt.matmul %[[G]], %[[X]]#0
// CHECK-NEXT:    gpt.accumulate @dw, %[[DW]]
// CHECK-NEXT:    %[[DX0:.*]] = gpt.matmul %[[G]], {{.*}} -> tensor<4x8xf32>
// CHECK-NEXT:    gpt.linear %[[X]]#1, {{.*}} -> tensor<2x16xf32>
// CHECK:         gpt.accumulate @dw
// CHECK-NEXT:    %[[DX1:.*]] = gpt.matmul
// CHECK-NEXT:    gpt.concat %[[DX0]], %[[DX1]]
// CHECK-NEXT:    %[[DX:.*]] = gpt.reshape
// CHECK-NEXT:    return %[[DX]]
func.func @with_gradient(%x: !x, %w: !w, %t: !ids, %seed: !s) -> !x {
  %loss = gpt.linear_cross_entropy %x, %w, %t {classes = 13} : (!x, !w, !ids) -> !s
  gpt.accumulate @sum, %loss : !s
  %dx, %dw = gpt.linear_cross_entropy_grad %x, %w, %t, %seed {classes = 13} : (!x, !w, !ids, !s) -> (!x, !w)
  gpt.accumulate @dw, %dw : !w
  return %dx : !x
}

// CHECK-LABEL: func.func @loss_alone_is_added_up
// CHECK:         %[[A:.*]] = gpt.cross_entropy
// CHECK-NEXT:    gpt.linear
// CHECK-NEXT:    %[[B:.*]] = gpt.cross_entropy
// CHECK-NEXT:    %[[SUM:.*]] = gpt.add %[[A]], %[[B]]
// CHECK-NEXT:    return %[[SUM]]
func.func @loss_alone_is_added_up(%x: !x, %w: !w, %t: !ids) -> !s {
  %loss = gpt.linear_cross_entropy %x, %w, %t : (!x, !w, !ids) -> !s
  return %loss : !s
}

// CHECK-LABEL:   func.func @seed_depends_on_the_loss
// CHECK-COUNT-4:   gpt.linear
func.func @seed_depends_on_the_loss(%x: !x, %w: !w, %t: !ids) -> !x {
  %loss = gpt.linear_cross_entropy %x, %w, %t : (!x, !w, !ids) -> !s
  %seed = gpt.neg %loss : (!s) -> !s
  // expected-remark @+1 {{the logits are computed twice}}
  %dx, %dw = gpt.linear_cross_entropy_grad %x, %w, %t, %seed : (!x, !w, !ids, !s) -> (!x, !w)
  return %dx : !x
}

// CHECK-LABEL: func.func @unmatched_loss_stays_whole
// CHECK-NEXT:    gpt.cross_entropy
// CHECK-NEXT:    return
func.func @unmatched_loss_stays_whole(%logits: !x, %t: !ids) -> !s {
  %loss = gpt.cross_entropy %logits, %t : (!x, !ids) -> !s
  return %loss : !s
}
