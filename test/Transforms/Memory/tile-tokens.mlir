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

// A mask depends on its token's place, so the second tile's starts at row 3.
// CHECK-LABEL: func.func @dropout
// CHECK:         gpt.dropout {{.*}}random_slice<sample_rows = 5>
// CHECK:         gpt.dropout {{.*}}random_slice<sample_rows = 5, row = 3>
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

// An op between the GEMMs that needs one's whole result moves below the tiles.
// CHECK-LABEL: func.func @follower
// CHECK-COUNT-6: gpt.linear {{.*}} -> tensor<{{[23]}}x
// CHECK:         gpt.exp
func.func @follower() {
  %x = gpt.read @x : !x
  %up = gpt.read @up : !up
  %down = gpt.read @down : !down
  %h = gpt.linear %x, %up {gpt.origin = #forward} : (!x, !up) -> !h
  %first = gpt.linear %h, %down {gpt.origin = #forward} : (!h, !down) -> !x
  %e = gpt.exp %first {gpt.origin = #forward} : (!x) -> !x
  %second = gpt.linear %h, %down {gpt.origin = #forward} : (!h, !down) -> !x
  %y = gpt.add %e, %second {gpt.origin = #forward} : (!x, !x) -> !x
  gpt.write @x, %y : !x
  return
}

// The last GEMM needs what the second's whole result gives, so the three cannot share tiles.
// CHECK-LABEL: func.func @needs_its_follower
// CHECK-NOT:     gpt.split
func.func @needs_its_follower() {
  %x = gpt.read @x : !x
  %up = gpt.read @up : !up
  %down = gpt.read @down : !down
  %h = gpt.linear %x, %up {gpt.origin = #forward} : (!x, !up) -> !h
  %first = gpt.linear %h, %down {gpt.origin = #forward} : (!h, !down) -> !x
  %again = gpt.linear %first, %up {gpt.origin = #forward} : (!x, !up) -> !h
  %sum = gpt.add %h, %again {gpt.origin = #forward} : (!h, !h) -> !h
  %y = gpt.linear %sum, %down {gpt.origin = #forward} : (!h, !down) -> !x
  gpt.write @x, %y : !x
  return
}
