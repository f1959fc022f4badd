// RUN: gptc-opt %s --gpt-recompute-layers=layers=9 2>&1 | FileCheck %s
// A later stage of a pipeline, or a student above its teacher, counts from its own first layer.
// RUN: sed -E 's/layer ([0-9])>/layer 1\1>/' %s | gptc-opt --gpt-recompute-layers=layers=9 2>&1 \
// RUN:   | sed -E 's/layer 1([0-9])>/layer \1>/' | FileCheck %s

!x = tensor<4xf32>
gpt.state output @x : !x

// Of 6 inputs, 3 must be kept. Those of layers 1 and 2 come from layer 0's, and layer 4's from 3's.
// CHECK:       remark: the inputs of 3 of 6 layers are recomputed too
// CHECK-LABEL: func.func @six_layers
// CHECK:         %[[X0:.*]] = gpt.read
// CHECK:         %[[X3:.*]] = gpt.sin {{.*}}<forward "f" layer 2>
// CHECK:         %[[X5:.*]] = gpt.sin {{.*}}<forward "f" layer 4>
// CHECK:         gpt.mul %{{.*}}, %[[X5]]
// CHECK-NEXT:    %[[X4:.*]] = gpt.sin %[[X3]] {{.*}}<backward "f" layer 3>
// CHECK-NEXT:    gpt.mul %{{.*}}, %[[X4]]
// CHECK-NEXT:    gpt.mul %{{.*}}, %[[X3]]
// CHECK-NEXT:    %[[X1:.*]] = gpt.sin %[[X0]]
// CHECK-NEXT:    %[[X2:.*]] = gpt.sin %[[X1]]
// CHECK-NEXT:    gpt.mul %{{.*}}, %[[X2]]
// CHECK-NEXT:    gpt.mul %{{.*}}, %[[X1]]
// CHECK-NEXT:    gpt.mul %{{.*}}, %[[X0]]
func.func @six_layers() {
  %x0 = gpt.read @x : !x
  %x1 = gpt.sin %x0 {gpt.origin = #gpt.origin<forward "f" layer 0>} : (!x) -> !x
  %x2 = gpt.sin %x1 {gpt.origin = #gpt.origin<forward "f" layer 1>} : (!x) -> !x
  %x3 = gpt.sin %x2 {gpt.origin = #gpt.origin<forward "f" layer 2>} : (!x) -> !x
  %x4 = gpt.sin %x3 {gpt.origin = #gpt.origin<forward "f" layer 3>} : (!x) -> !x
  %x5 = gpt.sin %x4 {gpt.origin = #gpt.origin<forward "f" layer 4>} : (!x) -> !x
  %g6 = gpt.sin %x5 {gpt.origin = #gpt.origin<forward "f" layer 5>} : (!x) -> !x
  %g5 = gpt.mul %g6, %x5 {gpt.origin = #gpt.origin<backward "b" layer 5>} : (!x, !x) -> !x
  %g4 = gpt.mul %g5, %x4 {gpt.origin = #gpt.origin<backward "b" layer 4>} : (!x, !x) -> !x
  %g3 = gpt.mul %g4, %x3 {gpt.origin = #gpt.origin<backward "b" layer 3>} : (!x, !x) -> !x
  %g2 = gpt.mul %g3, %x2 {gpt.origin = #gpt.origin<backward "b" layer 2>} : (!x, !x) -> !x
  %g1 = gpt.mul %g2, %x1 {gpt.origin = #gpt.origin<backward "b" layer 1>} : (!x, !x) -> !x
  %g0 = gpt.mul %g1, %x0 {gpt.origin = #gpt.origin<backward "b" layer 0>} : (!x, !x) -> !x
  gpt.write @x, %g0 : !x
  return
}
