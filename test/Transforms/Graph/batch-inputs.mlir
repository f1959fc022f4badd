// RUN: gptc-opt %s --split-input-file --verify-diagnostics --gpt-unroll \
// RUN:   --gpt-build-entry-points=micro-batch=3 | FileCheck %s

!ids = tensor<?x4xi32>
!logits = tensor<?x4x8xf32>

// CHECK:       gpt.state input @gptc.batch.tokens : tensor<3x4xi32>
// CHECK-NEXT:  gpt.state input @gptc.batch.targets : tensor<3x4xi32>
// CHECK-NEXT:  gpt.state input @gptc.batch.segments : tensor<3x4xi32>
// CHECK:       gpt.state input @gptc.prompt.tokens : tensor<1x4xi32>
// CHECK-NEXT:  gpt.state input @gptc.prompt.segments : tensor<1x4xi32>
// CHECK-LABEL: func.func @micro
// CHECK:         %[[IDS:.*]] = gpt.read @gptc.batch.segments
// CHECK:         gpt.embedding %{{.*}}%[[IDS]]
// CHECK-LABEL: func.func @logits
// CHECK:         %[[IDS:.*]] = gpt.read @gptc.prompt.segments
// CHECK:         gpt.embedding %{{.*}}%[[IDS]]
gpt.state parameter @table : tensor<8x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids, %segments: !ids {gpt.input = "segments"})
    -> (tensor<f32>, !logits) {
  %table = gpt.read @table : tensor<8x8xf32>
  %logits = gpt.embedding %table, %segments : (tensor<8x8xf32>, !ids) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}

// -----

!ids = tensor<?x4xi32>
!logits = tensor<?x4x8xf32>

gpt.state parameter @table : tensor<8x8xf32>
// expected-error @+1 {{expected argument 3 to be a batch input}}
func.func @forward(%tokens: !ids, %targets: !ids, %nameless: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @table : tensor<8x8xf32>
  %logits = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
