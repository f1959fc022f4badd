// RUN: gptc-opt %s --exec-configure-kernels='cuda cudnn tf32' | FileCheck %s
// RUN: not gptc-opt %s --exec-configure-kernels 2>&1 | FileCheck %s --check-prefix=CPU

// Eight 16-bit lanes fill 16 bytes. Only a kernel that reads 16 bits may approximate.
// CHECK: @reads_halves columns 64 team [8, 8] fast {
exec.kernel @reads_halves columns 64 {
^bb0(%x: memref<?xbf16>, %y: memref<?xf32>):
  %0 = exec.load %x[affine_map<(r, c) -> (r * 64 + c)>] : memref<?xbf16> -> f32
  exec.store %0, %y[affine_map<(r, c) -> (r * 64 + c)>] : f32, memref<?xf32>
}
// CHECK: @writes_halves columns 64 team [8, 8] {
exec.kernel @writes_halves columns 64 {
^bb0(%x: memref<?xf32>, %y: memref<?xbf16>):
  %0 = exec.load %x[affine_map<(r, c) -> (r * 64 + c)>] : memref<?xf32> -> f32
  exec.store %0, %y[affine_map<(r, c) -> (r * 64 + c)>] : f32, memref<?xbf16>
}

// CHECK:     exec.matmul @exact {{.*}} tf32
// CHECK:     exec.matmul @half
// CHECK-NOT:   tf32
// CPU: 'exec.matmul' op is only implemented in f32 and bf16 on the CPU
exec.matmul @exact {m = 8, n = 8, k = 8, stride_a = 8, stride_b = 8, stride_c = 8,
    input = f32, output = f32}
exec.matmul @half {m = 8, n = 8, k = 8, stride_a = 8, stride_b = 8, stride_c = 8,
    input = f16, output = f32}

// CHECK: @aligned {cudnn, dropout = 0.000000e+00 : f32, flash,
exec.attention @aligned {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8, type = bf16,
    scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 24, stride_k = 24, stride_v = 24, stride_o = 8}
// CHECK: @drops {dropout = 5.000000e-01 : f32, flash,
exec.attention @drops {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8, type = bf16,
    scale = 1.0 : f32, dropout = 0.5 : f32, stride_q = 24, stride_k = 24, stride_v = 24, stride_o = 8}
// CHECK: @odd_head {dropout = 0.000000e+00 : f32, head_size
exec.attention @odd_head {sequence = 4, heads = 2, key_heads = 2, head_size = 4, value_size = 4, type = bf16,
    scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 24, stride_k = 24, stride_v = 24, stride_o = 8}
// CHECK: @odd_stride {dropout = 0.000000e+00 : f32, head_size
exec.attention @odd_stride {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8, type = bf16,
    scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 28, stride_k = 24, stride_v = 24, stride_o = 8}
// CHECK: @odd_view {dropout = 0.000000e+00 : f32, head_size
exec.attention @odd_view {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8, type = bf16,
    scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 8, stride_k = 8, stride_v = 8, stride_o = 8}
// CHECK: @wide {dropout = 0.000000e+00 : f32, head_size
exec.attention @wide {sequence = 4, heads = 1, key_heads = 1, head_size = 8, value_size = 8,
    scale = 1.0 : f32, dropout = 0.0 : f32, stride_q = 24, stride_k = 24, stride_v = 24, stride_o = 8, type = f32}

!x = memref<32xbf16>
func.func @entry() {
  %whole = exec.alloc : memref<64xbf16>
  %x = exec.view %whole[4] : memref<64xbf16> to !x
  %o = exec.alloc : !x
  %statistics = exec.alloc : memref<4xf32>
  exec.launch @odd_view rows 4 ins(%x, %x, %x : !x, !x, !x) outs(%o, %statistics : !x, memref<4xf32>)
  return
}
