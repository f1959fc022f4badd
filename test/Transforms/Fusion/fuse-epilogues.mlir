// RUN: gptc-opt %s --exec-stage-kernels --exec-configure-kernels=cuda --exec-fuse-epilogues=cuda \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: gptc-opt %s --exec-stage-kernels --exec-configure-kernels --exec-fuse-epilogues \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CPU

#dense = affine_map<(r, c) -> (r * 16 + c)>
#half = affine_map<(r, c) -> (r * 32 + c)>
#row = affine_map<(r, c) -> (r)>
!h = memref<?xbf16>
!f = memref<?xf32>
!m = memref<256xbf16>
!wide = memref<512xbf16>
!part = memref<496xbf16>
!column = memref<16xf32>
gpt.state input @a : tensor<256xbf16>
gpt.state input @b : tensor<512xbf16>
gpt.state input @guesses : tensor<16xf32>
gpt.state input @ids : tensor<16xi32>

exec.matmul @square {m = 16, n = 16, k = 16, stride_a = 16, stride_b = 16, stride_c = 16,
                     input = bf16, output = bf16}
exec.matmul @double {m = 16, n = 32, k = 16, stride_a = 16, stride_b = 32, stride_c = 32,
                     input = bf16, output = bf16}
exec.matmul @odd {m = 16, n = 16, k = 12, stride_a = 12, stride_b = 16, stride_c = 16,
                  input = bf16, output = bf16}
exec.matmul @adding {m = 16, n = 16, k = 16, stride_a = 16, stride_b = 16, stride_c = 16,
                     input = bf16, output = bf16, accumulate}

exec.kernel @exp columns 16 {
^bb0(%x: !h, %y: !h):
  %0 = exec.load %x[#dense] : !h -> f32
  %1 = math.exp %0 : f32
  exec.store %1, %y[#dense] : f32, !h
}
exec.kernel @times columns 16 {
^bb0(%x: !h, %y: !h, %z: !h):
  %0 = exec.load %x[#dense] : !h -> f32
  %1 = exec.load %y[#dense] : !h -> f32
  %2 = arith.mulf %0, %1 : f32
  exec.store %2, %z[#dense] : f32, !h
}
exec.kernel @gate columns 16 {
^bb0(%x: !h, %y: !h, %z: !h):
  %0 = exec.load %x[#half] : !h -> f32
  %1 = exec.load %y[#half] : !h -> f32
  %2 = arith.mulf %0, %1 : f32
  exec.store %2, %z[#dense] : f32, !h
}
exec.kernel @first_row columns 16 {
^bb0(%x: !h, %y: !h):
  %0 = exec.load %x[affine_map<(r, c) -> (c)>] : !h -> f32
  exec.store %0, %y[#dense] : f32, !h
}
exec.kernel @norm columns 16 {
^bb0(%x: !h, %y: !h):
  %0 = exec.load %x[#dense] : !h -> f32
  %1 = exec.reduce %0
  %2 = arith.divf %0, %1 : f32
  exec.store %2, %y[#dense] : f32, !h
}
exec.kernel @guessed columns 16 {
^bb0(%x: !h, %other: !h, %guesses: !f, %y: !h):
  %0 = exec.load %x[#dense] : !h -> f32
  %1 = exec.reduce max %0
  %2 = exec.load %guesses[#row] : !f -> f32
  %3 = exec.expect %1 is %2
  %4 = exec.load %other[#dense] : !h -> f32
  %5 = arith.divf %4, %3 : f32
  exec.store %5, %y[#dense] : f32, !h
}
exec.kernel @lookup columns 16 {
^bb0(%x: !h, %ids: memref<?xi32>, %table: !h, %y: !h):
  %0 = exec.load %x[#dense] : !h -> f32
  %1 = exec.load %ids[#row] : memref<?xi32> -> i32
  %2 = exec.load %table[affine_map<(r, c)[i] -> (i * 16 + c)>, %1] : !h -> f32
  %3 = arith.addf %0, %2 : f32
  exec.store %3, %y[#dense] : f32, !h
}

// CHECK:       exec.kernel @exp_epilogue {{.*}} {
// CHECK:       } {keeps_product, product_parts = 1 : i64}
// CHECK-NEXT:  exec.matmul @square_exp {epilogue = @exp_epilogue, epilogue_operands = [memref<256xbf16>]
// CHECK:       exec.kernel @times_epilogue {{.*}} {
// CHECK:       } {product_parts = 1 : i64}
// CHECK-LABEL: func.func @the_product_is_kept_if_it_is_read_again
// CHECK:         exec.launch @square_exp rows 16 ins(%[[A:[0-9]+]], %[[A]] : {{.*}}) outs(%[[H:[0-9]+]], %[[G:[0-9]+]] :
// CHECK:         exec.launch @square_times rows 16 ins(%[[A]], %[[A]], %[[H]] : {{.*}}) outs(%{{.*}}, %[[G]] :
// CHECK-NEXT:    return
func.func @the_product_is_kept_if_it_is_read_again() {
  %a = exec.state @a : !m
  %h = exec.alloc : !m
  %g = exec.alloc : !m
  %d = exec.alloc : !m
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @exp rows 16 ins(%h : !m) outs(%g : !m)
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%d : !m)
  exec.launch @times rows 16 ins(%h, %d : !m, !m) outs(%g : !m)
  return
}

// CHECK:       exec.kernel @gate_epilogue {{.*}} {
// CHECK-NEXT:  ^bb0(%[[P:arg[0-9]+]]: memref<?xbf16>, %{{[^,]*}}: memref<?xbf16>):
// CHECK-COUNT-2:   exec.load %[[P]]
// CHECK:       } {product_parts = 2 : i64}
// CHECK-LABEL: func.func @two_halves
// CHECK:         exec.launch @double_gate
// CHECK-NEXT:    return
func.func @two_halves() {
  %a = exec.state @a : !m
  %b = exec.state @b : !wide
  %h = exec.alloc : !wide
  %g = exec.alloc : !m
  exec.launch @double rows 16 ins(%a, %b : !m, !wide) outs(%h : !wide)
  %gate = exec.view %h[0] : !wide to !part
  %up = exec.view %h[16] : !wide to !part
  exec.launch @gate rows 16 ins(%gate, %up : !part, !part) outs(%g : !m)
  return
}

// CHECK-LABEL: func.func @a_guess_stands_in_for_a_reduction
// CHECK:         exec.launch @square_guessed
// CHECK-NEXT:    return
func.func @a_guess_stands_in_for_a_reduction() {
  %a = exec.state @a : !m
  %guesses = exec.state @guesses : !column
  %h = exec.alloc : !m
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @guessed rows 16 ins(%h, %a, %guesses : !m, !m, !column) outs(%h : !m)
  return
}

// CHECK-LABEL: func.func @rows_that_are_not_multiples_of_16_bytes
// CUDA:          exec.launch @odd rows
// CPU:           exec.launch @odd_exp rows
func.func @rows_that_are_not_multiples_of_16_bytes() {
  %a = exec.state @a : !m
  %h = exec.alloc : !m
  %g = exec.alloc : !m
  exec.launch @odd rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @exp rows 16 ins(%h : !m) outs(%g : !m)
  return
}

// CHECK-LABEL: func.func @must_not_fire
// CHECK-NOT:     exec.launch @{{square_|adding_}}
func.func @must_not_fire() {
  %a = exec.state @a : !m
  %guesses = exec.state @guesses : !column
  %ids = exec.state @ids : memref<16xi32>
  %h = exec.alloc : !m
  %g = exec.alloc : !m
  // An element depends on the whole row.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @norm rows 16 ins(%h : !m) outs(%g : !m)
  // It reads another row.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @first_row rows 16 ins(%h : !m) outs(%g : !m)
  // It takes only some of the rows.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @exp rows 8 ins(%h : !m) outs(%g : !m)
  // It does not read the product.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @exp rows 16 ins(%a : !m) outs(%g : !m)
  // It overwrites an operand that later tiles still multiply.
  exec.launch @square rows 16 ins(%g, %a : !m, !m) outs(%h : !m)
  exec.launch @times rows 16 ins(%h, %g : !m, !m) outs(%g : !m)
  // It overwrites an input that a second run would need.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @guessed rows 16 ins(%h, %g, %guesses : !m, !m, !column) outs(%g : !m)
  // It looks rows up.
  exec.launch @square rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @lookup rows 16 ins(%h, %ids, %a : !m, memref<16xi32>, !m) outs(%g : !m)
  // The GEMM accumulates.
  exec.launch @adding rows 16 ins(%a, %a : !m, !m) outs(%h : !m)
  exec.launch @exp rows 16 ins(%h : !m) outs(%g : !m)
  return
}
