// RUN: gptc-opt %s --exec-offload=activations | FileCheck %s

#element = affine_map<(r, c) -> (r * 128 + c)>
#f0 = #gpt.origin<forward "f" layer 0>
#f1 = #gpt.origin<forward "f" layer 1>
#f2 = #gpt.origin<forward "f" layer 2>
#b1 = #gpt.origin<backward "b" layer 1>
#b0 = #gpt.origin<backward "b" layer 0>
!f = memref<?xf32>
!b = memref<128xf32>
gpt.state parameter @a : tensor<128xf32> host
gpt.state parameter @b : tensor<128xf32> host
gpt.state output @x : tensor<128xf32>

exec.kernel @copy columns 128 {
^bb0(%x: !f, %y: !f):
  %0 = exec.load %x[#element] : !f -> f32
  exec.store %0, %y[#element] : f32, !f
}

// CHECK-LABEL: func.func @fetched_once_and_a_stage_ahead
// CHECK:         exec.launch @copy
// CHECK-NEXT:    exec.launch @to_device rows 1 {{.*}} outs(%[[A:.*]] : memref<128xf32>)
// CHECK-NEXT:    exec.launch @copy {{.*}}layer 1
// CHECK-NEXT:    exec.launch @copy rows 1 ins(%[[A]] :
// CHECK-NEXT:    exec.launch @copy rows 1 ins(%[[A]] :
// CHECK-NEXT:    return
func.func @fetched_once_and_a_stage_ahead() {
  %a = exec.state @a : !b
  %x = exec.state @x : !b
  exec.launch @copy rows 1 ins(%x : !b) outs(%x : !b) {gpt.origin = #f0}
  exec.launch @copy rows 1 ins(%x : !b) outs(%x : !b) {gpt.origin = #f1}
  exec.launch @copy rows 1 ins(%a : !b) outs(%x : !b) {gpt.origin = #f2}
  exec.launch @copy rows 1 ins(%a : !b) outs(%x : !b) {gpt.origin = #f2}
  return
}

// What is overwritten is not fetched, and what has changed is not fetched early.
// CHECK-LABEL: func.func @changed
// CHECK-NOT:     @to_device
// CHECK:         exec.launch @copy {{.*}} outs(%[[NEW:.*]] : memref<128xf32>)
// CHECK-NEXT:    exec.launch @to_host rows 1 ins(%[[NEW]] :
// CHECK-NEXT:    exec.launch @to_device
// CHECK-NEXT:    exec.launch @copy
func.func @changed() {
  %b = exec.state @b : !b
  %x = exec.state @x : !b
  exec.launch @copy rows 1 ins(%x : !b) outs(%b : !b) {gpt.origin = #f0}
  exec.launch @copy rows 1 ins(%b : !b) outs(%x : !b) {gpt.origin = #f1}
  return
}

// Layer 1's activation is needed again at once, so it stays.
// CHECK-LABEL: func.func @activations
// CHECK:         %[[PARKED:.*]] = exec.alloc host
// CHECK:         exec.launch @copy {{.*}} outs(%[[SAVED:.*]] : memref<128xf32>)
// CHECK-NEXT:    exec.launch @to_host rows 1 ins(%[[SAVED]] : {{.*}} outs(%[[PARKED]] :
// CHECK-NEXT:    exec.launch @copy {{.*}} outs(%[[STAYS:.*]] : memref<128xf32>)
// CHECK-NEXT:    exec.launch @to_device rows 1 ins(%[[PARKED]] : {{.*}} outs(%[[BACK:.*]] : memref<128xf32>)
// CHECK-NEXT:    exec.launch @copy rows 1 ins(%[[STAYS]] :
// CHECK-NEXT:    exec.launch @copy rows 1 ins(%[[BACK]] :
func.func @activations() {
  %x = exec.state @x : !b
  %first = exec.alloc : !b
  %second = exec.alloc : !b
  exec.launch @copy rows 1 ins(%x : !b) outs(%first : !b) {gpt.origin = #f0}
  exec.launch @copy rows 1 ins(%x : !b) outs(%second : !b) {gpt.origin = #f1}
  exec.launch @copy rows 1 ins(%second : !b) outs(%x : !b) {gpt.origin = #b1}
  exec.launch @copy rows 1 ins(%first : !b) outs(%x : !b) {gpt.origin = #b0}
  return
}
