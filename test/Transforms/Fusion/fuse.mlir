// RUN: gptc-opt %s --gpt-decompose --gpt-fuse | FileCheck %s
// RUN: gptc-opt %s --gpt-decompose --gpt-fuse='merge=false fold-accumulation=false' | FileCheck %s --check-prefix=OFF

!x = tensor<4x8xf32>
!row = tensor<8xf32>
!w = tensor<8x8xf32>
gpt.state gradient @gain : !row
gpt.state gradient @weight : !w
gpt.state parameter @state : !x

// The sum escapes too, so it is a second result.
// CHECK-LABEL: func.func @residual_with_norm
// CHECK:         %[[F:.*]]:2 = gpt.fusion [4, 8]
// CHECK-NEXT:      gpt.add
// CHECK-COUNT-2:   gpt.reduce sum
// CHECK-NOT:     gpt.fusion
// CHECK:         return %[[F]]#0, %[[F]]#1
func.func @residual_with_norm(%x: !x, %gain: !row) -> (!x, !x) {
  %0 = gpt.add %x, %x : (!x, !x) -> !x
  %1 = gpt.layer_norm %0, %gain {epsilon = 1.0} : (!x, !row) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func.func @norm_gradient_with_its_sum
// CHECK:         gpt.fusion [4, 8] -> tensor<4x8xf32>
// CHECK:           %[[SUM:.*]] = gpt.sum_rows
// CHECK-NEXT:      gpt.accumulate @gain, %[[SUM]]
// CHECK-NEXT:      gpt.add
// CHECK-NEXT:      gpt.yield
func.func @norm_gradient_with_its_sum(%x: !x, %gain: !row) -> !x {
  %dx, %dgain = gpt.norm_grad %x, %gain, %x {epsilon = 1.0} : (!x, !row, !x) -> (!x, !row)
  gpt.accumulate @gain, %dgain : !row
  %0 = gpt.add %dx, %x : (!x, !x) -> !x
  return %0 : !x
}

// CHECK-LABEL: func.func @gemm_accumulates
// CHECK-NEXT:    gpt.matmul
// CHECK-NEXT:    gpt.accumulate {{.*}} folded
// OFF-LABEL:   func.func @gemm_accumulates
// OFF-NEXT:      gpt.matmul
// OFF-NEXT:      gpt.fusion
func.func @gemm_accumulates(%x: !x) {
  %0 = gpt.matmul %x, %x {transpose_lhs} : (!x, !x) -> !w
  gpt.accumulate @weight, %0 : !w
  return
}

// CHECK-LABEL: func.func @product_needed_by_itself
// CHECK-NEXT:    gpt.matmul
// CHECK-NEXT:    gpt.fusion
func.func @product_needed_by_itself(%x: !x) -> !w {
  %0 = gpt.matmul %x, %x {transpose_lhs} : (!x, !x) -> !w
  gpt.accumulate @weight, %0 : !w
  return %0 : !w
}

// CHECK-LABEL: func.func @unrelated_view_is_passed
// CHECK-NEXT:    gpt.read
// CHECK-NEXT:    gpt.fusion
// CHECK-NEXT:      gpt.exp
// CHECK-NEXT:      gpt.mul
// OFF-LABEL:   func.func @unrelated_view_is_passed
// OFF-COUNT-2:   gpt.fusion
func.func @unrelated_view_is_passed(%x: !x) -> !x {
  %0 = gpt.exp %x : (!x) -> !x
  %1 = gpt.read @state : !x
  %2 = gpt.mul %0, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL:   func.func @not_across_a_gemm
// CHECK:           gpt.fusion
// CHECK:           gpt.matmul
// CHECK-NEXT:      gpt.fusion
func.func @not_across_a_gemm(%x: !x, %w: !w) -> !x {
  %0 = gpt.exp %x : (!x) -> !x
  %1 = gpt.matmul %0, %w : (!x, !w) -> !x
  %2 = gpt.add %0, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL:   func.func @not_with_a_finished_sum
// CHECK-COUNT-2:   gpt.fusion
func.func @not_with_a_finished_sum(%x: !x) -> !x {
  %0 = gpt.sum_rows %x : (!x) -> !row
  %1 = gpt.sub %x, %0 : (!x, !row) -> !x
  return %1 : !x
}

// CHECK-LABEL:   func.func @not_with_a_lookup_of_its_own_rows
// CHECK-COUNT-2:   gpt.fusion
func.func @not_with_a_lookup_of_its_own_rows(%x: !x, %ids: tensor<4xi32>) -> !x {
  %0 = gpt.exp %x : (!x) -> !x
  %1 = gpt.embedding %0, %ids : (!x, tensor<4xi32>) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @not_with_other_columns
// CHECK:         gpt.fusion [4, 8]
// CHECK:         gpt.fusion [4, 3]
func.func @not_with_other_columns(%x: !x, %y: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %0 = gpt.reduce sum %x : (!x) -> tensor<4x1xf32>
  %1 = gpt.mul %y, %0 : (tensor<4x3xf32>, tensor<4x1xf32>) -> tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}

// CHECK-LABEL: func.func @not_past_a_read_of_what_it_stores
// CHECK:         gpt.accumulate @state
// CHECK-NEXT:    gpt.yield
// CHECK:         gpt.read @state
func.func @not_past_a_read_of_what_it_stores(%x: !x) -> !x {
  gpt.accumulate @state, %x : !x
  %0 = gpt.read @state : !x
  %1 = gpt.exp %0 : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func.func @no_write_in_a_kernel_of_several_sweeps
// CHECK:         gpt.reduce
// CHECK:         gpt.fusion
// CHECK-NEXT:      gpt.write
func.func @no_write_in_a_kernel_of_several_sweeps() {
  %0 = gpt.read @state : !x
  %1 = gpt.reduce sum %0 : (!x) -> tensor<4x1xf32>
  %2 = gpt.div %0, %1 : (!x, tensor<4x1xf32>) -> !x
  gpt.write @state, %2 : !x
  return
}

// CHECK-LABEL: func.func @one_addition_to_a_state
// CHECK:         gpt.accumulate @state
// CHECK:         gpt.fusion
// CHECK-NEXT:      gpt.accumulate @state
func.func @one_addition_to_a_state(%x: !x, %y: !x) {
  gpt.accumulate @state, %x : !x
  gpt.accumulate @state, %y : !x
  return
}
