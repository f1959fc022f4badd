// RUN: gptc-opt %s --exec-stage-kernels | FileCheck %s
// RUN: gptc-opt %s --exec-stage-kernels --exec-stage-kernels | FileCheck %s

#element = affine_map<(r, c) -> (r * 8 + c)>
#row = affine_map<(r, c) -> (r)>
!f = memref<?xf32>

// CHECK-LABEL: exec.kernel @stored_values_are_read_back
// CHECK-NEXT:  ^bb0(%[[X:.*]]: memref<?xf32>, %[[Y:.*]]: memref<?xf32>, %[[Z:.*]]: memref<?xf32>)
// Two reductions that do not depend on each other share a sweep.
// CHECK-NEXT:    %[[R:.*]]:2 = exec.sweep [false, true]
// CHECK-NEXT:      exec.load %[[X]]
// CHECK-NEXT:      math.exp
// CHECK-NEXT:      exec.store %{{.*}}, %[[Y]]
// CHECK:         %[[SCALE:.*]] = arith.addf %[[R]]#0, %[[R]]#1
// CHECK-NEXT:    exec.sweep []
// CHECK-NEXT:      %[[BACK:.*]] = exec.load %[[Y]]
// CHECK-NEXT:      arith.divf %[[BACK]], %[[SCALE]]
exec.kernel @stored_values_are_read_back columns 8 {
^bb0(%x: !f, %y: !f, %z: !f):
  %0 = exec.load %x[#element] : !f -> f32
  %1 = math.exp %0 : f32
  %2 = exec.reduce %1
  %3 = exec.reduce log_sum_exp %0
  %4 = arith.addf %2, %3 : f32
  %5 = arith.divf %1, %4 : f32
  exec.store %1, %y[#element] : f32, !f
  exec.store %5, %z[#element] : f32, !f
}

// CHECK-LABEL: exec.kernel @rounded_values_are_recomputed
// CHECK:         exec.sweep [false]
// CHECK:           math.exp
// CHECK:         exec.sweep []
// CHECK:           math.exp
exec.kernel @rounded_values_are_recomputed columns 8 {
^bb0(%x: !f, %y: memref<?xbf16>, %z: !f):
  %0 = exec.load %x[#element] : !f -> f32
  %1 = math.exp %0 : f32
  %2 = exec.reduce %1
  %3 = arith.divf %1, %2 : f32
  exec.store %1, %y[#element] : f32, memref<?xbf16>
  exec.store %3, %z[#element] : f32, !f
}

// A value that the formula rounds anyway is just what the store left.
// CHECK-LABEL: exec.kernel @rounded_use_is_read_back
// CHECK-NEXT:  ^bb0(%{{.*}}, %[[Y:.*]]: memref<?xbf16>,
// CHECK:         exec.sweep []
// CHECK-NEXT:      exec.load %[[Y]]
// CHECK-NEXT:      arith.divf
exec.kernel @rounded_use_is_read_back columns 8 {
^bb0(%x: !f, %y: memref<?xbf16>, %z: !f):
  %0 = exec.load %x[#element] : !f -> f32
  %1 = math.exp %0 : f32
  %rounded = exec.round %1 to bf16
  %2 = exec.reduce %rounded
  %3 = arith.divf %rounded, %2 : f32
  exec.store %1, %y[#element] : f32, memref<?xbf16>
  exec.store %3, %z[#element] : f32, !f
}

// CHECK-LABEL: exec.kernel @row_work_is_hoisted_and_stores_sink
// CHECK:         exec.load
// CHECK-NEXT:    math.sqrt
// CHECK-NEXT:    exec.sweep []
// CHECK-NEXT:      exec.load
// CHECK-NEXT:      exec.store
// CHECK-NEXT:      exec.store
// CHECK-NOT:     exec.sweep
exec.kernel @row_work_is_hoisted_and_stores_sink columns 8 {
^bb0(%x: !f, %y: !f, %z: !f):
  %0 = exec.load %x[#row] : !f -> f32
  %1 = math.sqrt %0 : f32
  exec.store %1, %y[#element] : f32, !f
  %2 = exec.load %x[#element] : !f -> f32
  exec.store %2, %z[#element] : f32, !f
}
