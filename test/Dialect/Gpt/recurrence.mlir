// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @channels(%x: tensor<2x9x6xf32>, %w: tensor<5x4xf32>) {
  // expected-error @+1 {{operand #1 has size 5 in dimension 0, expected 6}}
  gpt.causal_conv %x, %w : (tensor<2x9x6xf32>, tensor<5x4xf32>) -> tensor<2x9x6xf32>
  return
}

// -----

func.func @taps(%x: tensor<2x9x6xf32>, %w: tensor<6x33xf32>) {
  // expected-error @+1 {{has 33 taps, expected at most 32}}
  gpt.causal_conv %x, %w : (tensor<2x9x6xf32>, tensor<6x33xf32>) -> tensor<2x9x6xf32>
  return
}

// -----

func.func @documents(%x: tensor<2x9x6xf32>, %w: tensor<6x4xf32>, %starts: tensor<2x8xi32>) {
  // expected-error @+1 {{operand #2 has size 8 in dimension 1, expected 9}}
  gpt.causal_conv %x, %w documents %starts
      : (tensor<2x9x6xf32>, tensor<6x4xf32>, tensor<2x8xi32>) -> tensor<2x9x6xf32>
  return
}

// -----

!k = tensor<1x65x2x4xf32>
!v = tensor<1x65x3x8xf32>
!g = tensor<1x65x3xf32>
func.func @groups(%k: !k, %v: !v, %g: !g) {
  // expected-error @+1 {{operand #2 has size 3 in dimension 2, expected 4}}
  gpt.gated_delta_rule %k, %k, %v, %g, %g : (!k, !k, !v, !g, !g) -> (!v, tensor<1x3x2x4x8xf32>)
  return
}

// -----

!k = tensor<1x65x2x4xf32>
!g = tensor<1x65x2xf32>
func.func @chunks(%k: !k, %g: !g) {
  // expected-error @+1 {{has states for 1 chunks, expected 2, one for every 64 tokens}}
  gpt.gated_delta_rule %k, %k, %k, %g, %g : (!k, !k, !k, !g, !g) -> (!k, tensor<1x2x1x4x4xf32>)
  return
}

// -----

!k = tensor<1x65x2x4xbf16>
!g = tensor<1x65x2xbf16>
func.func @rounded_decay(%k: !k, %g: !g) {
  // expected-error @+1 {{operand #3 must be ranked tensor of 32-bit float values}}
  gpt.gated_delta_rule %k, %k, %k, %g, %g : (!k, !k, !k, !g, !g) -> (!k, tensor<1x2x2x4x4xf32>)
  return
}

// -----

// expected-error @+1 {{can have only one of input_gradient, weight_gradient and cached}}
exec.causal_conv @forms {sequence = 4, channels = 2, taps = 2, stride_x = 2, stride_y = 2,
                         type = f32, input_gradient, cached}

// -----

// expected-error @+1 {{is backward, so it needs the strides of its three gradients}}
exec.gated_delta_rule @strides {sequence = 4, heads = 1, key_heads = 1, key_size = 4, value_size = 4,
    stride_q = 4, stride_k = 4, stride_v = 4, stride_o = 4, type = f32, backward}
