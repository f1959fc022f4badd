// RUN: gptc-opt %s --gpt-tile-tokens=bytes=400 | FileCheck %s
// RUN: gptc-opt %s --gpt-tile-tokens=bytes=640 | FileCheck %s --check-prefix=WHOLE

!x = tensor<1x5x4xf32>
!h = tensor<1x5x32xf32>
!up = tensor<32x4xf32>
!down = tensor<4x32xf32>
#forward = #gpt.origin<forward "f" layer 0>
#backward = #gpt.origin<backward "b" layer 0>
gpt.state output @x : !x
gpt.state parameter @up : !up
gpt.state parameter @down : !down
gpt.state gradient @gradient : !up

// WHOLE-NOT: gpt.split

// The hidden tensors take 5 x 32 x 4 = 640 bytes, so there are two tiles, of three tokens and two.
// CHECK-LABEL: func.func @mlp
// CHECK-NOT:     tensor<1x5x32xf32>
// CHECK:         gpt.gelu {{.*}}<forward {{.*}} -> tensor<3x32xf32>
// CHECK:         gpt.gelu {{.*}}<forward {{.*}} -> tensor<2x32xf32>
// CHECK:         gpt.concat
// CHECK:         %[[H:.*]] = gpt.linear {{.*}}<backward {{.*}} -> tensor<3x32xf32>
// CHECK:         gpt.gelu_grad %[[H]]
// CHECK:         gpt.accumulate @gradient
// CHECK:         gpt.linear {{.*}}<backward {{.*}} -> tensor<2x32xf32>
// CHECK:         gpt.accumulate @gradient
// CHECK-NOT:     gpt.accumulate
// CHECK-NOT:     tensor<1x5x32xf32>
// CHECK:         return
func.func @mlp() {
  %x = gpt.read @x : !x
  %up = gpt.read @up : !up
  %down = gpt.read @down : !down
  %h = gpt.linear %x, %up {gpt.origin = #forward} : (!x, !up) -> !h
  %g = gpt.gelu %h {gpt.origin = #forward} : (!h) -> !h
  %y = gpt.linear %g, %down {gpt.origin = #forward} : (!h, !down) -> !x
  %dg = gpt.matmul %y, %down {gpt.origin = #backward} : (!x, !down) -> !h
  %dh = gpt.gelu_grad %h, %dg {gpt.origin = #backward} : (!h, !h) -> !h
  %dw = gpt.matmul %dh, %x {transpose_lhs, gpt.origin = #backward} : (!h, !x) -> !up
  gpt.accumulate @gradient, %dw {gpt.origin = #backward} : !up
  %dx = gpt.matmul %dh, %up {gpt.origin = #backward} : (!h, !up) -> !x
  gpt.write @x, %dx : !x
  return
}

// A mask depends on its token's place.
// CHECK-LABEL: func.func @dropout
// CHECK-NOT:     gpt.split
func.func @dropout() {
  %x = gpt.read @x : !x
  %up = gpt.read @up : !up
  %down = gpt.read @down : !down
  %h = gpt.linear %x, %up {gpt.origin = #forward} : (!x, !up) -> !h
  %g = gpt.dropout %h {rate = 0.5, gpt.origin = #forward} : (!h) -> !h
  %y = gpt.linear %g, %down {gpt.origin = #forward} : (!h, !down) -> !x
  gpt.write @x, %y : !x
  return
}
