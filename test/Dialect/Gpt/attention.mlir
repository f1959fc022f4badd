// RUN: gptc-opt %s --split-input-file --verify-diagnostics

func.func @a_window_holds_a_key(%a: tensor<1x4x2x8xf32>) {
  // expected-error @+1 {{'window' failed to satisfy constraint}}
  %0:2 = gpt.attention %a, %a, %a {scale = 1.0, window = 0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @a_cap_fits_a_float(%a: tensor<1x4x2x8xf32>) {
  // expected-error @+1 {{has a softcap outside the range of f32}}
  %0:2 = gpt.attention %a, %a, %a {scale = 1.0, softcap = 1.0e-60} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @values_are_no_wider_than_keys(%a: tensor<1x4x2x8xf32>, %v: tensor<1x4x2x9xf32>) {
  // expected-error @+1 {{has values of size 9, expected at most the keys' 8}}
  %0:2 = gpt.attention %a, %a, %v {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x9xf32>) -> (tensor<1x4x2x9xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @the_result_is_as_wide_as_the_values(%a: tensor<1x4x2x8xf32>, %v: tensor<1x4x2x4xf32>) {
  // expected-error @+1 {{result #0 has size 8 in dimension 3, expected 4}}
  %0:2 = gpt.attention %a, %a, %v {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x4xf32>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @a_sink_for_each_head(%a: tensor<1x4x2x8xf32>, %s: tensor<3xf32>) {
  // expected-error @+1 {{operand #3 has size 3 in dimension 0, expected 2}}
  %0:2 = gpt.attention %a, %a, %a sinks %s {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<3xf32>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @sinks_have_the_type_of_the_heads(%a: tensor<1x4x2x8xf32>, %s: tensor<2xbf16>) {
  // expected-error @+1 {{has sinks of 'bf16', expected the query's 'f32'}}
  %0:2 = gpt.attention %a, %a, %a sinks %s {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<2xbf16>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @sinks_get_a_gradient(%a: tensor<1x4x2x8xf32>, %l: tensor<1x2x4xf32>, %s: tensor<2xf32>) {
  // expected-error @+1 {{needs a fourth result exactly if it has sinks}}
  %0:3 = gpt.attention_grad %a, %a, %a, %a, %l, %a sinks %s {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x2x4xf32>, tensor<1x4x2x8xf32>, tensor<2xf32>) -> (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>)
  return
}
