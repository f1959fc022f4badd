// RUN: gptc-opt %s --gpt-unroll | FileCheck %s

!x = tensor<4xf32>

// Both bodies read the gain, and only the second reads the shift.
// CHECK-COUNT-4: gpt.state parameter @gain.
// CHECK-NEXT: gpt.state parameter @shift.2 :
// CHECK-NEXT: func.func
gpt.state parameter @"gain.{layer}" : !x layers 4
gpt.state parameter @"shift.{layer}" : !x layers 4

// The pattern starts again at the last layer.
// CHECK: gpt.mul {{.*}} layer 0>
// CHECK: gpt.mul {{.*}} layer 1>
// CHECK: gpt.read @shift.2
// CHECK: gpt.add {{.*}} layer 2>
// CHECK: gpt.read @gain.3
// CHECK: gpt.mul {{.*}} layer 3>
func.func @kinds(%x: !x) -> !x {
  %y = gpt.repeat 4 pattern [0, 0, 1] (%x : !x) -> !x {
  ^bb0(%h: !x):
    %gain = gpt.read @"gain.{layer}" : !x
    %next = gpt.mul %h, %gain : (!x, !x) -> !x
    gpt.yield %next : !x
  }, {
  ^bb0(%h: !x):
    %gain = gpt.read @"gain.{layer}" : !x
    %shift = gpt.read @"shift.{layer}" : !x
    %next = gpt.add %gain, %shift : (!x, !x) -> !x
    gpt.yield %next : !x
  }
  return %y : !x
}
