// RUN: gptc-opt %s --exec-pack-memory --exec-verify-memory | FileCheck %s
// RUN: gptc-opt %s --exec-pack-memory=reuse=false --exec-verify-memory | FileCheck %s --check-prefix=APART

!b = memref<100xf32>

// The states take 4 bytes, rounded to 256, and 512. A buffer of 400 bytes takes 512, and two are
// live at a time: 768 + 2 × 512. Kept apart, the three take 768 + 3 × 512.
// CHECK: exec.arena_bytes = 1792
// APART: exec.arena_bytes = 2304
// CHECK: @scalar : tensor<f32> arena 0
// CHECK: @member : tensor<4xf32> within @flat at 64{{$}}
// CHECK: @flat : tensor<128xf32> arena 256
gpt.state input @scalar : tensor<f32>
gpt.state parameter @member : tensor<4xf32> within @flat at 64
gpt.state parameter @flat : tensor<128xf32>
exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}

// CHECK-LABEL: func.func @a_view_keeps_its_buffer_alive
// CHECK-NEXT:    exec.alloc arena 768
// CHECK-NEXT:    exec.alloc arena 1280
// CHECK-NEXT:    exec.alloc arena 1280
func.func @a_view_keeps_its_buffer_alive() {
  %a = exec.alloc : !b
  %b = exec.alloc : !b
  %c = exec.alloc : !b
  %view = exec.view %a[4] : !b to memref<4xf32>
  exec.launch @k rows 1 outs(%a : !b)
  exec.launch @k rows 1 outs(%b : !b)
  exec.launch @k rows 1 ins(%view : memref<4xf32>) outs(%c : !b)
  return
}

// CHECK-LABEL: func.func @entry_points_share_scratch
// CHECK-NEXT:    exec.alloc arena 768
func.func @entry_points_share_scratch() {
  %a = exec.alloc : !b
  exec.launch @k rows 1 outs(%a : !b)
  return
}
