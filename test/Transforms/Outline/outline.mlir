// RUN: gptc-opt %s -split-input-file -verify-diagnostics --gpt-decompose --gpt-fuse --gpt-outline \
// RUN:   --mlir-print-local-scope | FileCheck %s

!small = tensor<4x8xf32>
!tall = tensor<6x8xf32>
!wide = tensor<4x16xf32>
gpt.state input @key : tensor<5xi32>
gpt.state output @small : !small
gpt.state output @tall : !tall
gpt.state output @wide : !wide

// Rows and sites are launch arguments. Columns and constants are not.
// CHECK:       exec.kernel @[[K:.*]] columns 8
// CHECK:       exec.kernel @[[RATE:.*]] columns 8
// CHECK:       exec.kernel @[[WIDE:.*]] columns 16
// CHECK-NOT:   exec.kernel
// CHECK-LABEL: func.func @equal_kernels_merge
// CHECK:         exec.launch @[[K]] rows 4 {{.*}} with [3 : i32]
// CHECK:         exec.launch @[[K]] rows 6 {{.*}} with [9 : i32]
// CHECK:         exec.launch @[[RATE]] rows 4
// CHECK:         exec.launch @[[WIDE]] rows 4
func.func @equal_kernels_merge() {
  %key = gpt.read @key : tensor<5xi32>
  %0 = gpt.read @small : !small
  %1 = gpt.dropout %0, %key {rate = 0.5, site = 3} : (!small, tensor<5xi32>) -> !small
  gpt.write @small, %1 : !small
  %2 = gpt.read @tall : !tall
  %3 = gpt.dropout %2, %key {rate = 0.5, site = 9} : (!tall, tensor<5xi32>) -> !tall
  gpt.write @tall, %3 : !tall
  %4 = gpt.read @small : !small
  %5 = gpt.dropout %4, %key {rate = 0.25} : (!small, tensor<5xi32>) -> !small
  gpt.write @small, %5 : !small
  %6 = gpt.read @wide : !wide
  %7 = gpt.dropout %6, %key {rate = 0.5} : (!wide, tensor<5xi32>) -> !wide
  gpt.write @wide, %7 : !wide
  return
}

// -----

!half = tensor<4x8xf32>
!whole = tensor<4x16xf32>
gpt.state input @x : !whole
gpt.state gradient @dw : tensor<16x16xf32>

// CHECK:       exec.kernel @exp columns 8
// CHECK:         exec.load %{{.*}}[affine_map<(d0, d1) -> (d0 * 16 + d1)>]
// CHECK:         exec.store %{{.*}}[affine_map<(d0, d1) -> (d0 * 16 + d1)>]
// CHECK:       exec.matmul @matmul {accumulate, input = f32, k = 4 : i64, m = 16 : i64, n = 16 : i64, output = f32, stride_a = 16 : i64, stride_b = 16 : i64, stride_c = 16 : i64, transpose_a}
// CHECK-LABEL: func.func @pieces_are_made_in_place
// A half spans 3 × 16 + 8 elements.
// CHECK-NEXT:    %[[X:.*]] = exec.state @x
// CHECK-NEXT:    %[[RIGHT:.*]] = exec.view %[[X]][8] : memref<64xf32> to memref<56xf32>
// CHECK-NEXT:    %[[JOINED:.*]] = exec.alloc : memref<64xf32>
// CHECK-NEXT:    %[[FIRST:.*]] = exec.view %[[JOINED]][0]
// CHECK-NEXT:    exec.launch @exp rows 4 ins(%[[RIGHT]] : memref<56xf32>) outs(%[[FIRST]] :
// The other piece is already somewhere else.
// CHECK:         exec.launch @copy
// CHECK-NEXT:    %[[DW:.*]] = exec.state @dw
// CHECK-NEXT:    exec.launch @matmul rows 16 ins(%[[JOINED]], %[[X]] : {{.*}}) outs(%[[DW]] :
// CHECK-NEXT:    return
func.func @pieces_are_made_in_place() {
  %x = gpt.read @x : !whole
  %left, %right = gpt.split %x {dimension = 1} : (!whole) -> (!half, !half)
  %0 = gpt.exp %right : (!half) -> !half
  %1 = gpt.concat %0, %left {dimension = 1} : (!half, !half) -> !whole
  %2 = gpt.matmul %1, %x {transpose_lhs} : (!whole, !whole) -> tensor<16x16xf32>
  gpt.accumulate @dw, %2 : tensor<16x16xf32>
  return
}

// -----

!half = tensor<4x8xf32>
!w = tensor<8x8xf32>
gpt.state input @x : !half
gpt.state parameter @w : !w
gpt.state output @y : tensor<4x16xf32>

// The bias is the left half of rows of 16. The result would be the right half, between its rows.
// CHECK:       exec.matmul @matmul {bias, {{.*}} stride_a = 8 : i64, stride_b = 8 : i64, stride_bias = 16 : i64, stride_c = 8 : i64}
// CHECK-LABEL: func.func @a_result_is_apart_from_the_operands
// CHECK:         exec.launch @matmul {{.*}} outs(%[[RESULT:.*]] : memref<32xf32>)
// CHECK:         exec.launch @copy{{.*}} ins(%[[RESULT]] :
func.func @a_result_is_apart_from_the_operands() {
  %x = gpt.read @x : !half
  %w = gpt.read @w : !w
  %0 = gpt.exp %x : (!half) -> !half
  %1 = gpt.matmul %x, %w, %0 : (!half, !w, !half) -> !half
  %2 = gpt.concat %0, %1 {dimension = 1} : (!half, !half) -> tensor<4x16xf32>
  gpt.write @y, %2 : tensor<4x16xf32>
  return
}

// -----

!x = tensor<2x5x3x4xf32>
gpt.state output @heads : !x
gpt.state input @angles : tensor<5x1x4xf32>

// Rows run over batch, position and head; the table has a row for each position.
// CHECK: exec.load %{{.*}}[affine_map<(d0, d1) -> (((d0 floordiv 3) mod 5) * 4 + d1)>]
// CHECK-LABEL: func.func @broadcasting_is_an_index_map
func.func @broadcasting_is_an_index_map() {
  %x = gpt.read @heads : !x
  %angles = gpt.read @angles : tensor<5x1x4xf32>
  %0 = gpt.mul %x, %angles : (!x, tensor<5x1x4xf32>) -> !x
  gpt.write @heads, %0 : !x
  return
}

// -----

!x = tensor<4x8xf32>
gpt.state output @a : !x
gpt.state output @b : !x
func.func @stale_read() {
  %old = gpt.read @a : !x
  %0 = gpt.neg %old : (!x) -> !x
  gpt.write @a, %0 : !x
  // expected-error @+1 {{uses a value read from @a after that state has changed}}
  gpt.write @b, %old : !x
  return
}

// -----

// CHECK: exec.matmul {{.*}}input = bf16, {{.*}} output = bf16
!x = tensor<8x8xbf16>
gpt.state output @a : !x
func.func @half_precision_gemm() {
  %a = gpt.read @a : !x
  %0 = gpt.matmul %a, %a : (!x, !x) -> !x
  gpt.write @a, %0 : !x
  return
}
