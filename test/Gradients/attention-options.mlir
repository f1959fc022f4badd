// A window, a cap, sinks and narrower values, together with dropout.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!q = tensor<?x5x4x6xf32>
!k = tensor<?x5x2x6xf32>
!v = tensor<?x5x2x3xf32>
!o = tensor<?x5x4x3xf32>
!logits = tensor<?x5x12xf32>

// CHECK: query agrees
gpt.state parameter @query : tensor<5x24xf32> init #gpt.normal<1.0>
// CHECK: key agrees
gpt.state parameter @key : tensor<5x12xf32> init #gpt.normal<1.0>
// CHECK: value agrees
gpt.state parameter @value : tensor<5x6xf32> init #gpt.normal<1.0>
// CHECK: sinks agrees
gpt.state parameter @sinks : tensor<4xf32> init #gpt.normal<1.0>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %tq = gpt.read @query : tensor<5x24xf32>
  %tk = gpt.read @key : tensor<5x12xf32>
  %tv = gpt.read @value : tensor<5x6xf32>
  %sinks = gpt.read @sinks : tensor<4xf32>
  %0 = gpt.embedding %tq, %tokens : (tensor<5x24xf32>, !ids) -> tensor<?x5x24xf32>
  %1 = gpt.embedding %tk, %tokens : (tensor<5x12xf32>, !ids) -> tensor<?x5x12xf32>
  %2 = gpt.embedding %tv, %tokens : (tensor<5x6xf32>, !ids) -> tensor<?x5x6xf32>
  %q = gpt.reshape %0 : (tensor<?x5x24xf32>) -> !q
  %k = gpt.reshape %1 : (tensor<?x5x12xf32>) -> !k
  %v = gpt.reshape %2 : (tensor<?x5x6xf32>) -> !v
  %o, %statistics = gpt.attention %q, %k, %v sinks %sinks
      {scale = 0.7, dropout = 0.25, window = 3, softcap = 1.5}
      : (!q, !k, !v, tensor<4xf32>) -> (!o, tensor<?x4x5xf32>)
  %logits = gpt.reshape %o : (!o) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
