// The check can fail: a padding row has a slope, but by definition no gradient.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2' | gptc-emit cpu -o %t && not %t gradients | FileCheck %s

!ids = tensor<?x5xi32>
!x = tensor<?x5x6xf32>

// CHECK: table DIFFERS
gpt.state parameter @table : tensor<5x6xf32> init #gpt.normal<1.0>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @table : tensor<5x6xf32>
  %logits = gpt.embedding %table, %tokens {padding = 0} : (tensor<5x6xf32>, !ids) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
