// RUN: gptc-opt %s --gpt-unroll | FileCheck %s

!x = tensor<4xf32>

// CHECK:      @h.0.w : tensor<4xf32> external [#gpt.external<"m.0.w", rows 4>]
// CHECK-NEXT: @h.1.w : tensor<4xf32> external [#gpt.external<"m.1.w", rows 4>]
// CHECK-NEXT: @shared :
gpt.state parameter @"h.{layer}.w" : !x layers 2 external [#gpt.external<"m.{layer}.w", rows 4>]
gpt.state parameter @shared : !x

// CHECK-LABEL: func.func @layered_state_is_copied_and_shared_state_is_not
// CHECK-SAME:    (%[[X:.*]]: tensor<4xf32>)
// CHECK-NEXT:    %[[W0:.*]] = gpt.read @h.0.w
// CHECK-NEXT:    gpt.read @shared
// CHECK-NEXT:    %[[Y0:.*]] = gpt.mul %[[X]], %[[W0]] {gpt.origin = #gpt.origin<forward "mul" layer 0>}
// CHECK-NEXT:    %[[W1:.*]] = gpt.read @h.1.w
// CHECK-NEXT:    gpt.read @shared
// CHECK-NEXT:    %[[Y1:.*]] = gpt.mul %[[Y0]], %[[W1]] {gpt.origin = #gpt.origin<forward "mul" layer 1>}
// CHECK-NEXT:    gpt.neg %[[Y1]] {gpt.origin = #gpt.origin<forward "neg">}
func.func @layered_state_is_copied_and_shared_state_is_not(%x: !x) -> !x {
  %y = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: !x):
    %w = gpt.read @"h.{layer}.w" : !x
    %s = gpt.read @shared : !x
    %0 = gpt.mul %h, %w : (!x, !x) -> !x
    gpt.yield %0 : !x
  }
  %z = gpt.neg %y : (!x) -> !x
  return %z : !x
}
