// RUN: gptc-opt %s --gpt-shard-state=stage=3 --gpt-tile-weights=bytes=300 | FileCheck %s
// RUN: gptc-opt %s --gpt-shard-state=stage=3 --gpt-tile-weights=bytes=400 \
// RUN:   | FileCheck %s --check-prefix=WHOLE

!x = tensor<2x20xf32>
!y = tensor<2x5xf32>
!w = tensor<5x20xf32>
gpt.state parameter @w : !w
gpt.state gradient @w.gradient : !w of @w
gpt.state output @x : !x

// WHOLE-NOT: gpt.collective

// The matrix takes 400 bytes. Half of its columns round up to 16, and its five rows pad to six.
// CHECK:     all_gather {{.*}} (tensor<3x16xf32>) -> tensor<6x16xf32>
// CHECK:     all_gather {{.*}} (tensor<3x4xf32>) -> tensor<6x4xf32>
// CHECK:     %[[FIRST:.*]] = gpt.matmul
// CHECK:     gpt.add %{{.*}}, %[[FIRST]]
// CHECK:     reduce_scatter {{.*}} (tensor<6x16xf32>) -> tensor<3x16xf32>
// CHECK:     reduce_scatter {{.*}} (tensor<6x4xf32>) -> tensor<3x4xf32>
// CHECK:     gpt.write @w.gradient, {{.*}} : tensor<3x20xf32>
// CHECK:     gpt.concat {{.*}} (tensor<2x16xf32>, tensor<2x4xf32>) -> tensor<2x20xf32>
// CHECK-NOT: .whole
func.func @micro() {
  %x = gpt.read @x : !x
  %w = gpt.read @w : !w
  %y = gpt.linear %x, %w : (!x, !w) -> !y
  %dw = gpt.matmul %y, %x {transpose_lhs} : (!y, !x) -> !w
  gpt.accumulate @w.gradient, %dw : !w
  %dx = gpt.matmul %y, %w : (!y, !w) -> !x
  gpt.write @x, %dx : !x
  return
}
