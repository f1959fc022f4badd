// RUN: gptc-opt %s --split-input-file --verify-diagnostics --gpt-unroll \
// RUN:   --gpt-build-entry-points='backward=false evaluate=false' --gpt-build-generation=chunk=4 \
// RUN:   --gpt-declare-caches | FileCheck %s

!ids = tensor<?x6xi32>
!x = tensor<?x6x8xf32>
!heads = tensor<?x6x2x4xf32>
!angles = tensor<6x1x2xf32>

// CHECK-LABEL: gpt.state parameter @attends
// CHECK-NOT:   gptc.prompt
// CHECK:       gpt.state cache @gptc.cache.0 : tensor<6x2x8xf32>
// CHECK-NOT:   @logits
// CHECK:       func.func @gptc.prefill
// CHECK:         %[[FIRST:.*]] = gpt.read @position
// CHECK:         gpt.rotary_table (%[[POSITIONS:.*]] : tensor<1x4xi32>)
// CHECK:         %[[LEARNED:.*]] = gpt.read @learned
// CHECK-NEXT:    gpt.embedding %[[LEARNED]], %[[POSITIONS]] {{.*}} -> tensor<1x4x8xf32>
// CHECK:         gpt.cached_attention {{.*}}, %[[FIRST]] {cache = "gptc.cache.0", capacity = 6 {{.*}} -> tensor<1x4x2x4xf32>
// CHECK-NEXT:    return
// CHECK:       func.func @gptc.decode
// CHECK:         gpt.cached_attention {{.*}} {cache = "gptc.cache.0", {{.*}} -> tensor<1x1x2x4xf32>
// CHECK:         gpt.write @next_logits
gpt.state parameter @attends : tensor<8x8xf32>
gpt.state parameter @learned : tensor<6x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %cos, %sin = gpt.rotary_table {frequencies = array<f32: 1.0, 0.1>} : !angles, !angles
  %table = gpt.read @attends : tensor<8x8xf32>
  %0 = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %learned = gpt.read @learned : tensor<6x8xf32>
  %1 = gpt.add %0, %learned : (!x, tensor<6x8xf32>) -> !x
  %v = gpt.reshape %1 : (!x) -> !heads
  %q = gpt.rotary %v, %cos, %sin : (!heads, !angles, !angles) -> !heads
  %o, %statistics = gpt.attention %q, %q, %v {scale = 0.5}
      : (!heads, !heads, !heads) -> (!heads, tensor<?x2x6xf32>)
  %logits = gpt.reshape %o : (!heads) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}

// -----

!ids = tensor<?x300xi32>
!x = tensor<?x300x8xf32>
!heads = tensor<?x300x2x4xf32>

// A chunk of 4 and a window of 125 see 128 positions. With a window of 254 they see 257, and whole
// parts of 128 would then be longer than the sequence.
// CHECK-LABEL: gpt.state parameter @slides
// CHECK-DAG:   gpt.state cache @gptc.ring.0 : tensor<128x2x8xf32>
// CHECK-DAG:   gpt.state cache @gptc.cache.1 : tensor<300x2x8xf32>
// CHECK:       func.func @gptc.decode
// CHECK:         %[[SINKS:.*]] = gpt.read @sinks
// CHECK:         gpt.cached_attention {{.*}}, %[[SINKS]] {cache = "gptc.ring.0", {{.*}} softcap = 2.{{.*}} window = 125
// CHECK:         gpt.cached_attention {{.*}} {cache = "gptc.cache.1", {{.*}} window = 254
gpt.state parameter @slides : tensor<8x8xf32>
gpt.state parameter @sinks : tensor<2xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @slides : tensor<8x8xf32>
  %sinks = gpt.read @sinks : tensor<2xf32>
  %x = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %0 = gpt.reshape %x : (!x) -> !heads
  %1:2 = gpt.attention %0, %0, %0 sinks %sinks {scale = 0.5, window = 125, softcap = 2.0}
      : (!heads, !heads, !heads, tensor<2xf32>) -> (!heads, tensor<?x2x300xf32>)
  %2:2 = gpt.attention %1#0, %0, %0 {scale = 0.5, window = 254}
      : (!heads, !heads, !heads) -> (!heads, tensor<?x2x300xf32>)
  %logits = gpt.reshape %2#0 : (!heads) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}

// -----

!ids = tensor<?x6xi32>
!x = tensor<?x6x8xf32>

// CHECK-LABEL: gpt.state parameter @sums_over_the_sequence
// CHECK:       func.func @logits
// CHECK-NOT:   gptc.decode
gpt.state parameter @sums_over_the_sequence : tensor<8x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @sums_over_the_sequence : tensor<8x8xf32>
  %x = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %sum = gpt.sum_rows %x : (!x) -> tensor<8xf32>
  // expected-remark @+1 {{no key-value cache, since add needs other positions than it computes}}
  %logits = gpt.add %x, %sum : (!x, tensor<8xf32>) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}

// -----

!ids = tensor<?x6xi32>
!x = tensor<?x6x8xf32>
!pairs = tensor<?x3x16xf32>

// CHECK-LABEL: gpt.state parameter @normalizes_pairs_of_tokens
gpt.state parameter @normalizes_pairs_of_tokens : tensor<8x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @normalizes_pairs_of_tokens : tensor<8x8xf32>
  %x = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %0 = gpt.reshape %x : (!x) -> !pairs
  %1 = gpt.softmax %0 : (!pairs) -> !pairs
  // expected-remark @+1 {{since reshape needs other positions}}
  %logits = gpt.reshape %1 : (!pairs) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}

// -----

!ids = tensor<?x6xi32>
!x = tensor<?x6x8xf32>
!rows = tensor<?x6x1x8xf32>
!order = tensor<?x6x1x3xi32>

// Sorted rows are in another order than the tokens.
// CHECK-LABEL: gpt.state parameter @never_combines
gpt.state parameter @never_combines : tensor<8x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @never_combines : tensor<8x8xf32>
  %x = gpt.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %gates, %choices = gpt.top_k %x : (!x) -> (tensor<?x6x1xf32>, tensor<?x6x1xi32>)
  %order, %counts = gpt.sort_choices %choices : (tensor<?x6x1xi32>) -> (!order, tensor<8xi32>)
  // expected-remark @+1 {{since dispatch needs other positions}}
  %rows = gpt.dispatch %x, %order : (!x, !order) -> !rows
  %logits = gpt.reshape %rows : (!rows) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
