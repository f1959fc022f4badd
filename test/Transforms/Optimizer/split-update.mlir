// RUN: gptc-opt %s --exec-stage-kernels --exec-split-update=bytes=100 | FileCheck %s

#element = affine_map<(r, c) -> (r * 8 + c)>
!f = memref<?xf32>
!b = memref<40xf32>
gpt.state slot @far : tensor<40xf32> holds "first_moments" host
gpt.state gradient @near : tensor<40xf32>

// CHECK: exec.kernel @copy_on_host host columns 8
// CHECK: exec.kernel @copy columns 8
exec.kernel @copy columns 8 {
^bb0(%x: !f, %y: !f):
  %0 = exec.load %x[#element] : !f -> f32
  exec.store %0, %y[#element] : f32, !f
}

// 160 bytes make two pieces, of three rows and two.
// CHECK-LABEL: func.func @last
// CHECK:         exec.launch @copy_on_host rows 3 ins(%{{.*}} : memref<24xf32>)
// CHECK-NEXT:    exec.view %{{.*}}[24] : memref<40xf32> to memref<16xf32>
// CHECK:         exec.launch @copy_on_host rows 2
// CHECK-NEXT:    exec.launch @copy rows 5
// CHECK-NEXT:    exec.launch @copy rows 5
// CHECK:         exec.launch @copy rows 3
func.func @last() {
  %far = exec.state @far : !b
  %near = exec.state @near : !b
  exec.launch @copy rows 5 ins(%near : !b) outs(%far : !b) {gpt.origin = #gpt.origin<update "a">}
  exec.launch @copy rows 5 ins(%near : !b) outs(%near : !b) {gpt.origin = #gpt.origin<update "a">}
  exec.launch @copy rows 5 ins(%far : !b) outs(%near : !b) {gpt.origin = #gpt.origin<forward "a">}
  exec.launch @copy rows 5 ins(%far : !b) outs(%far : !b) {gpt.origin = #gpt.origin<init "a">}
  return
}
