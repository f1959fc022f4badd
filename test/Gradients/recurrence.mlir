// A convolution, and a delta rule of grouped heads over two chunks, on views of its result.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=1 loss-chunk=0 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x70xi32>
!packed = tensor<?x70x14xf32>
!narrow = tensor<?x70x4xf32>
!wide = tensor<?x70x6xf32>
!keys = tensor<?x70x1x4xf32>
!values = tensor<?x70x2x3xf32>
!gates = tensor<?x70x2xf32>

// CHECK: inputs agrees
gpt.state parameter @inputs : tensor<6x14xf32> init #gpt.normal<0.7>
// CHECK: taps agrees
gpt.state parameter @taps : tensor<14x3xf32> init #gpt.normal<0.4>
// CHECK: decay agrees
gpt.state parameter @decay : tensor<6x2xf32> init #gpt.normal<0.4>
// CHECK: strength agrees
gpt.state parameter @strength : tensor<6x2xf32> init #gpt.normal<1.0>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !wide) {
  %inputs = gpt.read @inputs : tensor<6x14xf32>
  %taps = gpt.read @taps : tensor<14x3xf32>
  %decay = gpt.read @decay : tensor<6x2xf32>
  %strength = gpt.read @strength : tensor<6x2xf32>
  %x = gpt.embedding %inputs, %tokens : (tensor<6x14xf32>, !ids) -> !packed
  %y = gpt.causal_conv %x, %taps : (!packed, tensor<14x3xf32>) -> !packed
  %0:3 = gpt.split %y {dimension = 2} : (!packed) -> (!narrow, !narrow, !wide)
  %q = gpt.reshape %0#0 : (!narrow) -> !keys
  %k = gpt.reshape %0#1 : (!narrow) -> !keys
  %v = gpt.reshape %0#2 : (!wide) -> !values
  %1 = gpt.embedding %decay, %tokens : (tensor<6x2xf32>, !ids) -> !gates
  %2 = gpt.square %1 : (!gates) -> !gates
  %g = gpt.neg %2 : (!gates) -> !gates
  %3 = gpt.embedding %strength, %tokens : (tensor<6x2xf32>, !ids) -> !gates
  %beta = gpt.sigmoid %3 : (!gates) -> !gates
  %o, %states = gpt.gated_delta_rule %q, %k, %v, %g, %beta
      : (!keys, !keys, !values, !gates, !gates) -> (!values, tensor<?x2x2x4x3xf32>)
  %logits = gpt.reshape %o : (!values) -> !wide
  %loss = gpt.cross_entropy %logits, %targets : (!wide, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !wide
}
