// RUN: gptc-opt %s -split-input-file -verify-diagnostics --gpt-build-entry-points=micro-batch=3 | FileCheck %s

!ids = tensor<?x4xi32>
!x = tensor<?x4x8xf32>
!logits = tensor<?x4x5xf32>
gpt.state parameter @w : tensor<5x8xf32>

// CHECK:       gpt.state input @gptc.batch.tokens : tensor<3x4xi32>
// CHECK:       gpt.state output @next_logits : tensor<1x5xf32>
// CHECK-NOT:   @forward

// CHECK-LABEL: func.func @micro()
// CHECK:         gpt.read @target_count
// CHECK:         %[[SEED:.*]] = gpt.div
// CHECK:         %[[KEY:.*]] = gpt.read @random
// CHECK:         gpt.dropout %{{.*}}, %[[KEY]] {rate = 1.000000e-01 : f64} : (tensor<3x4x8xf32>
// CHECK-NEXT:    gpt.dropout %{{.*}}, %[[KEY]] {rate = 2.000000e-01 : f64, site = 1 : i64}
// CHECK-NEXT:    gpt.linear
// CHECK-NEXT:    %[[LOSS:.*]] = gpt.cross_entropy {{.*}}#gpt.origin<loss
// CHECK-NEXT:    gpt.accumulate @loss_sum, %[[LOSS]]
// CHECK-NEXT:    gpt.backward %[[LOSS]], %[[SEED]]

// CHECK-LABEL: func.func @eval()
// CHECK-NOT:     gpt.dropout
// CHECK:         gpt.accumulate @eval_loss
// CHECK-NEXT:    return

// Only one token's logits are made.
// CHECK-LABEL: func.func @logits()
// CHECK-NOT:     {{gpt.dropout|gpt.linear}}
// CHECK:         gpt.read @position
// CHECK:         %[[ROW:.*]] = gpt.linear {{.*}} -> tensor<1x5xf32>
// CHECK-NEXT:    gpt.write @next_logits, %[[ROW]]
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %w = gpt.read @w : tensor<5x8xf32>
  %0 = gpt.embedding %w, %tokens : (tensor<5x8xf32>, !ids) -> !x
  %1 = gpt.dropout %0 {rate = 0.1} : (!x) -> !x
  %2 = gpt.dropout %1 {rate = 0.2} : (!x) -> !x
  %3 = gpt.dropout %2 {rate = 0.0} : (!x) -> !x
  %logits = gpt.linear %3, %w : (!x, tensor<5x8xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}

// -----

// expected-error @+1 {{expected one block, from tokens and targets}}
func.func @forward(%tokens: tensor<2x4xi32>) {
  return
}

// -----

// expected-error @+1 {{expected a function @forward}}
module {
}
