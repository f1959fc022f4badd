// RUN: gptc-opt %s --gpt-pack-weights | FileCheck %s
// RUN: gptc-opt %s --gpt-pack-weights=tile-bytes=60000 | FileCheck %s --check-prefix=TILES

!x = tensor<5x128xf32>
!y = tensor<5x192xf32>
!w = tensor<192x128xf32>

// A row has its position, the mean, 2 groups' scales, a word for 3 blocks' codes and 16 of weights.
// CHECK: @w : tensor<192x21xi32> frozen quantized double_nf4 packs 128
gpt.state parameter @w : !w frozen quantized double_nf4
gpt.state output @x : !x
gpt.state output @y : !y

// CHECK-LABEL: func.func @each_product_expands_its_own
// CHECK:         %[[FIRST:.*]] = gpt.dequantize double_nf4 {{.*}} -> tensor<192x128xf32>
// CHECK-NEXT:    gpt.linear %{{.*}}, %[[FIRST]]
// CHECK:         %[[SECOND:.*]] = gpt.dequantize
// CHECK-NEXT:    gpt.matmul %{{.*}}, %[[SECOND]]

// The matrix takes 98,304 bytes, so each product has two tiles, of a multiple of 64 columns.
// TILES:      gpt.dequantize {{.*}} : (tensor<128x21xi32>) -> tensor<128x128xf32>
// TILES-NEXT: %[[LEFT:.*]] = gpt.linear
// TILES-NEXT: gpt.dequantize {{.*}} : (tensor<64x21xi32>) -> tensor<64x128xf32>
// TILES-NEXT: %[[RIGHT:.*]] = gpt.linear
// TILES-NEXT: gpt.add %[[LEFT]]
// TILES-NEXT: gpt.add %[[RIGHT]]
// TILES-NEXT: gpt.concat
// TILES:      gpt.dequantize {{.*}}first = 0 {{.*}} -> tensor<192x64xf32>
// TILES:      gpt.dequantize {{.*}}first = 64 {{.*}} -> tensor<192x64xf32>
func.func @each_product_expands_its_own() {
  %x = gpt.read @x : !x
  %update = gpt.read @y : !y
  %w = gpt.read @w : !w
  %y = gpt.linear %x, %w : (!x, !w) -> !y
  %sum = gpt.add %y, %update : (!y, !y) -> !y
  %dx = gpt.matmul %sum, %w : (!y, !w) -> !x
  gpt.write @x, %dx : !x
  return
}
