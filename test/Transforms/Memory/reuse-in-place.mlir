// RUN: gptc-opt %s --exec-stage-kernels --exec-reuse-in-place | FileCheck %s

#element = affine_map<(r, c) -> (r * 8 + c)>
!f = memref<?xf32>
!b = memref<32xf32>
gpt.state input @state : tensor<32xf32>

exec.kernel @map columns 8 {
^bb0(%x: !f, %y: !f):
  %0 = exec.load %x[#element] : !f -> f32
  exec.store %0, %y[#element] : f32, !f
}
exec.kernel @first_row columns 8 {
^bb0(%x: !f, %y: !f):
  %0 = exec.load %x[affine_map<(r, c) -> (c)>] : !f -> f32
  exec.store %0, %y[#element] : f32, !f
}
// %early is stored in the first sweep, and %x is read again in the second.
exec.kernel @two_sweeps columns 8 {
^bb0(%x: !f, %early: !f, %late: !f):
  %0 = exec.load %x[#element] : !f -> f32
  %1 = math.exp %0 : f32
  %2 = exec.reduce %1
  %3 = arith.divf %0, %2 : f32
  exec.store %1, %early[#element] : f32, !f
  exec.store %3, %late[#element] : f32, !f
}

// State is never overwritten; after that, one buffer serves until it is needed twice.
// CHECK-LABEL: func.func @chain
// CHECK:         %[[A:.*]] = exec.alloc
// CHECK-NEXT:    %[[C:.*]] = exec.alloc
// CHECK-NEXT:    exec.launch @map {{.*}} outs(%[[A]] :
// CHECK-NEXT:    exec.launch @map rows 4 ins(%[[A]] : memref<32xf32>) outs(%[[A]] :
// CHECK-NEXT:    exec.launch @map rows 4 ins(%[[A]] : memref<32xf32>) outs(%[[C]] :
func.func @chain() {
  %state = exec.state @state : !b
  %a = exec.alloc : !b
  %b = exec.alloc : !b
  %c = exec.alloc : !b
  exec.launch @map rows 4 ins(%state : !b) outs(%a : !b)
  exec.launch @map rows 4 ins(%a : !b) outs(%b : !b)
  exec.launch @map rows 4 ins(%b : !b) outs(%c : !b)
  exec.launch @map rows 4 ins(%b : !b) outs(%state : !b)
  return
}

// CHECK-LABEL:   func.func @another_index_map
// CHECK-COUNT-2:   exec.alloc
func.func @another_index_map() {
  %a = exec.alloc : !b
  %b = exec.alloc : !b
  exec.launch @first_row rows 4 ins(%a : !b) outs(%b : !b)
  return
}

// CHECK-LABEL: func.func @only_after_the_last_read
// CHECK-NEXT:    %[[X:.*]] = exec.alloc
// CHECK-NEXT:    %[[EARLY:.*]] = exec.alloc
// CHECK-NEXT:    ins(%[[X]] : memref<32xf32>) outs(%[[EARLY]], %[[X]] :
func.func @only_after_the_last_read() {
  %x = exec.alloc : !b
  %early = exec.alloc : !b
  %late = exec.alloc : !b
  exec.launch @two_sweeps rows 4 ins(%x : !b) outs(%early, %late : !b, !b)
  return
}
