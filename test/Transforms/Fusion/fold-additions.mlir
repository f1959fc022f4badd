// RUN: gptc-opt %s --gpt-decompose --gpt-fold-additions | FileCheck %s

!x = tensor<2x4x8xf32>
!row = tensor<8xf32>
!w = tensor<8x8xf32>
gpt.state gradient @total : !x

// CHECK-LABEL: func.func @residual
// CHECK:         %[[R:.*]] = gpt.exp
// CHECK-NEXT:    %[[Y:.*]] = gpt.matmul %arg0, %arg1, %[[R]]
// CHECK-NEXT:    return %[[Y]]
func.func @residual(%x: !x, %w: !w) -> !x {
  %r = gpt.exp %x : (!x) -> !x
  %0 = gpt.linear %x, %w : (!x, !w) -> !x
  %1 = gpt.add %r, %0 : (!x, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @the_later_of_two_products_adds
// CHECK-NEXT:    %[[A:.*]] = gpt.matmul %arg0, %arg1 {
// CHECK-NEXT:    %[[B:.*]] = gpt.matmul %arg0, %arg2, %[[A]]
// CHECK-NEXT:    return %[[B]]
func.func @the_later_of_two_products_adds(%x: !x, %v: !w, %w: !w) -> !x {
  %0 = gpt.linear %x, %v : (!x, !w) -> !x
  %1 = gpt.linear %x, %w : (!x, !w) -> !x
  %2 = gpt.add %0, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: func.func @not_with_a_bias
// CHECK:         gpt.add
func.func @not_with_a_bias(%x: !x, %w: !w, %b: !row) -> !x {
  %r = gpt.exp %x : (!x) -> !x
  %0 = gpt.linear %x, %w, %b : (!x, !w, !row) -> !x
  %1 = gpt.add %r, %0 : (!x, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @not_if_the_product_is_needed
// CHECK:         gpt.add
func.func @not_if_the_product_is_needed(%x: !x, %w: !w) -> (!x, !x) {
  %r = gpt.exp %x : (!x) -> !x
  %0 = gpt.linear %x, %w : (!x, !w) -> !x
  %1 = gpt.add %r, %0 : (!x, !x) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func.func @not_what_comes_later
// CHECK:         gpt.add
func.func @not_what_comes_later(%x: !x, %w: !w) -> !x {
  %0 = gpt.linear %x, %w : (!x, !w) -> !x
  %r = gpt.exp %x : (!x) -> !x
  %1 = gpt.add %r, %0 : (!x, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @not_a_row
// CHECK:         gpt.add
func.func @not_a_row(%x: !x, %w: !w, %b: !row) -> !x {
  %r = gpt.exp %b : (!row) -> !row
  %0 = gpt.linear %x, %w : (!x, !w) -> !x
  %1 = gpt.add %0, %r : (!x, !row) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @not_before_an_accumulation
// CHECK:         gpt.add
func.func @not_before_an_accumulation(%x: !x, %w: !w) {
  %r = gpt.exp %x : (!x) -> !x
  %0 = gpt.linear %x, %w : (!x, !w) -> !x
  %1 = gpt.add %r, %0 : (!x, !x) -> !x
  gpt.accumulate @total, %1 : !x
  return
}

// CHECK-LABEL: func.func @not_a_product_over_the_rows
// CHECK:         gpt.add
func.func @not_a_product_over_the_rows(%x: !x, %w: !w) -> !w {
  %r = gpt.exp %w : (!w) -> !w
  %0 = gpt.matmul %x, %x {transpose_lhs} : (!x, !x) -> !w
  %1 = gpt.add %r, %0 : (!w, !w) -> !w
  return %1 : !w
}
