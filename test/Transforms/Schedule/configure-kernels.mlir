// RUN: gptc-opt %s --exec-configure-kernels=cuda | FileCheck %s
// RUN: gptc-opt %s --exec-configure-kernels | FileCheck %s --check-prefix=CPU --implicit-check-not=team

!f = memref<?xf32>
!big = memref<100000xf32>

// 768 / 4 lanes = 192 accesses; at most four a thread needs 64 threads.
// CHECK: @aligned columns 768 team [64, 4]
exec.kernel @aligned columns 768 {
^bb0(%x: !f, %sum: !f):
  %0 = exec.load %x[affine_map<(r, c) -> (r * 768 + c)>] : !f -> f32
  exec.sum_rows %0 into %sum {per_column} : !f
}

// CHECK: @odd_stride columns 16 team [16, 1]
exec.kernel @odd_stride columns 16 {
^bb0(%x: !f, %value: f32):
  exec.store %value, %x[affine_map<(r, c) -> (r * 17 + c)>] : f32, !f
}

// One of its launches starts 6 elements in.
// CHECK: @offset columns 16 team [8, 2]
exec.kernel @offset columns 16 {
^bb0(%x: !f, %value: f32):
  exec.store %value, %x[affine_map<(r, c) -> (r * 16 + c)>] : f32, !f
}

// A part has 6 rows of 768 on the CPU, so 60 rows make 10 records of 768 floats.
// CPU:      %[[SPACE:.*]] = exec.alloc : memref<7680xf32>
// CPU-NEXT: exec.launch @aligned {{.*}} workspace(%[[SPACE]] :
// CPU-NOT:  workspace
func.func @entry() {
  %x = exec.alloc : !big
  %sum = exec.alloc : memref<768xf32>
  exec.launch @aligned rows 60 ins(%x : !big) outs(%sum : memref<768xf32>)
  exec.launch @offset rows 1 outs(%x : !big) with [1.0 : f32]
  %view = exec.view %x[6] : !big to memref<16xf32>
  exec.launch @offset rows 1 outs(%view : memref<16xf32>) with [1.0 : f32]
  return
}
