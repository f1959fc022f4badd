// RUN: gptc-opt %s --exec-stage-kernels --exec-configure-kernels=cuda --exec-optimize-long-rows \
// RUN:   | FileCheck %s

#gpt2 = affine_map<(r, c) -> (r * 50304 + c)>
#llama = affine_map<(r, c) -> (r * 128256 + c)>
#short = affine_map<(r, c) -> (r * 8192 + c)>
#row = affine_map<(r, c) -> (r)>
#column = affine_map<(r, c) -> (c)>

// Two rows of 98 KiB fit in an SM, so the team is half a block.
// CHECK-LABEL: @loss columns 50304 team [512, 8] fast registers 64
// CHECK:         %[[TARGET:.*]] = exec.load {{.*}} -> i32
// CHECK:         exec.sweep
// CHECK-NEXT:      exec.load {{.*}} {held}
// CHECK:         exec.sweep
// CHECK-NEXT:      exec.load {{.*}} {held}
// CHECK-NOT:       exec.index
// CHECK:           exec.is_column %[[TARGET]] : i32
exec.kernel @loss columns 50304 {
^bb0(%x: memref<?xbf16>, %targets: memref<?xi32>, %y: memref<?xbf16>):
  %logit = exec.load %x[#gpt2] : memref<?xbf16> -> f32
  %target = exec.load %targets[#row] : memref<?xi32> -> i32
  %sum = exec.reduce log_sum_exp %logit
  %column = exec.index #column
  %hit = arith.cmpi eq, %column, %target : i32
  %result = arith.select %hit, %sum, %logit : f32
  exec.store %result, %y[#gpt2] : f32, memref<?xbf16>
}

// CHECK-LABEL: @wide columns 128256 team [1024, 8] fast {
// CHECK-COUNT-2: {held}
exec.kernel @wide columns 128256 {
^bb0(%x: memref<?xbf16>, %y: memref<?xbf16>):
  %logit = exec.load %x[#llama] : memref<?xbf16> -> f32
  %sum = exec.reduce %logit
  %result = arith.subf %logit, %sum : f32
  exec.store %result, %y[#llama] : f32, memref<?xbf16>
}

// One sweep reads its row once anyway, and a short row stays in the cache.
// CHECK-LABEL: @one_sweep
// CHECK-NOT:     held
// CHECK-LABEL: @short
// CHECK-NOT:     held
exec.kernel @one_sweep columns 128256 {
^bb0(%x: memref<?xbf16>, %y: memref<?xf32>):
  %logit = exec.load %x[#llama] : memref<?xbf16> -> f32
  %sum = exec.reduce %logit
  exec.store %sum, %y[#row] : f32, memref<?xf32>
}
exec.kernel @short columns 8192 {
^bb0(%x: memref<?xbf16>, %y: memref<?xbf16>):
  %logit = exec.load %x[#short] : memref<?xbf16> -> f32
  %sum = exec.reduce %logit
  %result = arith.subf %logit, %sum : f32
  exec.store %result, %y[#short] : f32, memref<?xbf16>
}
