// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @view_past_the_end(%x: memref<8xf32>) {
  // expected-error @+1 {{ends at element 9 of 8}}
  %0 = exec.view %x[5] : memref<8xf32> to memref<4xf32>
  return
}

// -----

func.func @view_of_unknown_size(%x: memref<?xf32>) {
  // expected-error @+1 {{needs buffers of known size}}
  %0 = exec.view %x[5] : memref<?xf32> to memref<4xf32>
  return
}

// -----

func.func @unknown_state() {
  // expected-error @+1 {{names no state @w}}
  %0 = exec.state @w : memref<8xf32>
  return
}

// -----

gpt.state parameter @w : tensor<2x3xf32>
func.func @state_type() {
  // expected-error @+1 {{expected 'memref<6xf32>'}}
  %0 = exec.state @w : memref<8xf32>
  return
}

// -----

func.func @unknown_kernel(%x: memref<8xf32>) {
  // expected-error @+1 {{names no kernel @k}}
  exec.launch @k rows 1 outs(%x : memref<8xf32>)
  return
}

// -----

exec.kernel @k columns 8 {
^bb0(%y: memref<?xbf16>):
}
func.func @arguments(%x: memref<8xf32>) {
  // expected-error @+1 {{but the kernel takes}}
  exec.launch @k rows 1 outs(%x : memref<8xf32>)
  return
}

// -----

// expected-error @+1 {{is backward, so it needs the strides of its four gradients}}
exec.attention @k {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8, scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 8, stride_k = 8, stride_v = 8, stride_o = 8, type = f32, backward}

// -----

exec.kernel @k columns 8 {
^bb0(%x: memref<?xf32>, %v: f32):
  // expected-error @+1 {{ignores the column or adds it once}}
  %0 = exec.load %x[affine_map<(r, c) -> (c * 2)>] : memref<?xf32> -> f32
}

// -----

exec.kernel @k columns 8 {
^bb0(%x: memref<?xf32>, %v: f32):
  // expected-error @+1 {{needs a map from the row, the column and 0 symbols}}
  exec.store %v, %x[affine_map<(r) -> (r)>] : f32, memref<?xf32>
}

// -----

exec.kernel @k columns 8 {
^bb0(%x: memref<?xf32>, %v: f32):
  // expected-error @+1 {{cannot move 'i32'}}
  %0 = exec.load %x[affine_map<(r, c) -> (c)>] : memref<?xf32> -> i32
}

// -----

exec.kernel @k columns 8 {
^bb0(%x: memref<?xf32>, %v: f32):
  // expected-error @+1 {{cannot depend on both}}
  %0 = exec.index affine_map<(r, c) -> (r + c)>
}

// -----

exec.kernel @k columns 8 {
^bb0(%x: memref<?xf32>, %v: f32):
  // expected-error @+1 {{needs a yielded value and a kind of reduction}}
  %0 = exec.sweep [] -> f32 {
    exec.yield %v
  }
}

// -----

exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
func.func @only_collectives_start(%x: memref<8xf32>) {
  // expected-error @+1 {{can only run beside other launches if it is a collective}}
  %0 = exec.launch @k rows 1 outs(%x : memref<8xf32>) -> !exec.started
  return
}

// -----

exec.collective @sum all_reduce over data of f32
func.func @collective_rows(%x: memref<8xf32>) {
  // expected-error @+1 {{needs a row for each tensor that it moves}}
  exec.launch @sum rows 8 ins(%x : memref<8xf32>) outs(%x : memref<8xf32>)
  return
}

// -----

// expected-error @+1 {{has a stride_bias but no bias}}
exec.matmul @k {m = 8, n = 8, k = 8, stride_a = 8, stride_b = 8, stride_c = 8,
    input = f32, output = f32, stride_bias = 8}

// -----

// expected-error @+1 {{cannot both accumulate and add a bias that is a matrix}}
exec.matmul @k {m = 8, n = 8, k = 8, stride_a = 8, stride_b = 8, stride_c = 8,
    input = f32, output = f32, bias, stride_bias = 8,
    accumulate}
