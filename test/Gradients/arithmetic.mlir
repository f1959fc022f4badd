// Broadcasting of rows, columns and scalars, and views that cannot all be placed without copies.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0 fuse=false' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!x = tensor<?x5x8xf32>
!half = tensor<?x5x3xf32>
!one = tensor<?x5x1xf32>

// CHECK: input agrees
gpt.state parameter @input : tensor<5x8xf32> init #gpt.normal<1.0>
// CHECK: row agrees
gpt.state parameter @row : tensor<8xf32> init #gpt.normal<1.0>
// CHECK: column agrees
gpt.state parameter @column : tensor<5x1xf32> init #gpt.normal<1.0>
// CHECK: scalar agrees
gpt.state parameter @scalar : tensor<f32> init #gpt.fill<0.7>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @input : tensor<5x8xf32>
  %row = gpt.read @row : tensor<8xf32>
  %columns = gpt.read @column : tensor<5x1xf32>
  %scalar = gpt.read @scalar : tensor<f32>
  %x = gpt.embedding %table, %tokens : (tensor<5x8xf32>, !ids) -> !x
  %column = gpt.embedding %columns, %tokens : (tensor<5x1xf32>, !ids) -> !one
  %0 = gpt.sub %x, %row : (!x, tensor<8xf32>) -> !x
  %1 = gpt.mul %column, %0 : (!one, !x) -> !x
  %2 = gpt.mul %1, %scalar : (!x, tensor<f32>) -> !x
  %3 = gpt.convert %2 : (!x) -> !x
  // One piece is unused, one is used twice, and the last is reshaped across its gaps.
  %a, %unused, %b, %c = gpt.split %3 {dimension = 2} : (!x) -> (!half, !one, !one, !half)
  %flat = gpt.reshape %c : (!half) -> tensor<?x15xf32>
  %square = gpt.mul %flat, %flat : (tensor<?x15xf32>, tensor<?x15xf32>) -> tensor<?x15xf32>
  %d = gpt.reshape %square : (tensor<?x15xf32>) -> !half
  %logits = gpt.concat %b, %d, %a, %b {dimension = 2} : (!one, !half, !half, !one) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
