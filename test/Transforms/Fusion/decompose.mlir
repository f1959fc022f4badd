// RUN: gptc-opt %s --gpt-decompose | FileCheck %s

!x = tensor<4x8xf32>

// CHECK-LABEL: func.func @rms_norm_keeps_its_origin
// CHECK-SAME:    (%[[X:.*]]: tensor<4x8xf32>, %[[GAIN:.*]]: tensor<8xf32>)
// CHECK-NEXT:    %[[SQUARE:.*]] = gpt.mul %[[X]], %[[X]] {gpt.origin = #gpt.origin<forward "rms_norm">}
// CHECK-NEXT:    gpt.reduce sum %[[SQUARE]]
// CHECK:         gpt.sqrt
// CHECK:         %[[Y:.*]] = gpt.mul %{{.*}}, %[[GAIN]]
// CHECK-NEXT:    return %[[Y]]
func.func @rms_norm_keeps_its_origin(%x: !x, %gain: tensor<8xf32>) -> !x {
  %0 = gpt.rms_norm %x, %gain {epsilon = 1.0} : (!x, tensor<8xf32>) -> !x
  return %0 : !x
}

// CHECK-LABEL: func.func @padding_is_masked
// CHECK:         gpt.constant 0xFFF0000000000000
// CHECK:         %[[MASKED:.*]] = gpt.where lt
// CHECK-NEXT:    gpt.reduce log_sum_exp %[[MASKED]]
func.func @padding_is_masked(%x: !x, %t: tensor<4xi32>) -> tensor<f32> {
  %0 = gpt.cross_entropy %x, %t {classes = 5} : (!x, tensor<4xi32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: func.func @unused_gradient_is_dropped
// CHECK-NOT:     gpt.sum_rows
// CHECK:         return
func.func @unused_gradient_is_dropped(%x: !x, %gain: tensor<8xf32>) -> !x {
  %dx, %dgain = gpt.norm_grad %x, %gain, %x {epsilon = 1.0} : (!x, tensor<8xf32>, !x) -> (!x, tensor<8xf32>)
  return %dx : !x
}

// CHECK-LABEL: func.func @primitives_stay
// CHECK-NEXT:    gpt.tanh
// CHECK-NEXT:    return
func.func @primitives_stay(%x: !x) -> !x {
  %0 = gpt.tanh %x : (!x) -> !x
  %1 = gpt.dropout %0 {rate = 0.5} : (!x) -> !x
  return %1 : !x
}
