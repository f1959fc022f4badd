// Lookups, projections, and the loss: fused in ragged chunks over a padded vocabulary, and whole.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0 fuse=false' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!x = tensor<?x5x6xf32>
!logits = tensor<?x5x7xf32>

// CHECK: tied agrees
gpt.state parameter @tied : tensor<7x6xf32> init #gpt.normal<0.7> role vocabulary
// CHECK: positions agrees
gpt.state parameter @positions : tensor<5x6xf32> init #gpt.normal<0.7>
// CHECK: weight agrees
gpt.state parameter @weight : tensor<6x6xf32> init #gpt.normal<0.4>
// CHECK: bias agrees
gpt.state parameter @bias : tensor<6xf32> init #gpt.normal<0.7>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %tied = gpt.read @tied : tensor<7x6xf32>
  %table = gpt.read @positions : tensor<5x6xf32>
  %weight = gpt.read @weight : tensor<6x6xf32>
  %bias = gpt.read @bias : tensor<6xf32>
  %positions = gpt.positions %tokens : (!ids) -> !ids
  %0 = gpt.embedding %tied, %tokens : (tensor<7x6xf32>, !ids) -> !x
  %1 = gpt.embedding %table, %positions : (tensor<5x6xf32>, !ids) -> !x
  %2 = gpt.add %0, %1 : (!x, !x) -> !x
  %3 = gpt.linear %2, %weight, %bias : (!x, tensor<6x6xf32>, tensor<6xf32>) -> !x
  %logits = gpt.linear %3, %tied : (!x, tensor<7x6xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
