// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @linear_width(%a: tensor<?x4x8xf32>, %b: tensor<3x7xf32>) {
  // expected-error @+1 {{operand #1 has size 7 in dimension 1, expected 8}}
  %0 = gpt.linear %a, %b : (tensor<?x4x8xf32>, tensor<3x7xf32>) -> tensor<?x4x3xf32>
  return
}

// -----

func.func @linear_bias(%a: tensor<4x8xf32>, %b: tensor<3x8xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{operand #2 has size 4 in dimension 0, expected 3}}
  %0 = gpt.linear %a, %b, %c : (tensor<4x8xf32>, tensor<3x8xf32>, tensor<4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @linear_batch(%a: tensor<?x8xf32>, %b: tensor<3x8xf32>) {
  // expected-error @+1 {{result #0 has size 2 in dimension 0, expected ?}}
  %0 = gpt.linear %a, %b : (tensor<?x8xf32>, tensor<3x8xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @embedding_rank(%a: tensor<8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{operand #0 has rank 1, expected 2}}
  %0 = gpt.embedding %a, %b : (tensor<8xf32>, tensor<4xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @norm_gain(%a: tensor<4x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{operand #1 has size 4 in dimension 0, expected 8}}
  %0 = gpt.rms_norm %a, %b {epsilon = 1.0} : (tensor<4x8xf32>, tensor<4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @norm_epsilon(%a: tensor<4x8xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{that is positive}}
  %0 = gpt.layer_norm %a, %b {epsilon = 0.0} : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @dropout_rate(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{that is at least 0 and below 1}}
  %0 = gpt.dropout %a {rate = 1.0} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @dropout_key(%a: tensor<4x8xf32>, %b: tensor<3xi32>) {
  // expected-error @+1 {{must be tensor<5xi32>}}
  %0 = gpt.dropout %a, %b {rate = 0.5} : (tensor<4x8xf32>, tensor<3xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @key_heads_must_divide(%a: tensor<1x4x5x8xf32>, %b: tensor<1x4x2x8xf32>, %c: tensor<1x4x2x8xf32>) {
  // expected-error @+1 {{operand #0 has size 5 in dimension 2, expected 6}}
  %0:2 = gpt.attention %a, %b, %c {scale = 1.0} : (tensor<1x4x5x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>) -> (tensor<1x4x5x8xf32>, tensor<1x5x4xf32>)
  return
}

// -----

func.func @a_start_for_each_query(%a: tensor<1x4x2x8xf32>, %starts: tensor<1x3xi32>) {
  // expected-error @+1 {{needs a document start for each query, but has 'tensor<1x3xi32>'}}
  %0:2 = gpt.attention %a, %a, %a documents %starts {scale = 1.0} : (tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x4x2x8xf32>, tensor<1x3xi32>) -> (tensor<1x4x2x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @rotary_table_of_a_batch_without_positions() {
  // expected-error @+1 {{has no positions, so its tables need a static shape}}
  %0:2 = gpt.rotary_table {frequencies = array<f32: 1.0>} : tensor<?x1x1xf32>, tensor<?x1x1xf32>
  return
}

// -----

func.func @targets(%a: tensor<4x8xf32>, %b: tensor<5xi32>) {
  // expected-error @+1 {{operand #1 has size 5 in dimension 0, expected 4}}
  %0 = gpt.cross_entropy %a, %b : (tensor<4x8xf32>, tensor<5xi32>) -> tensor<f32>
  return
}

// -----

func.func @classes(%a: tensor<4x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{has 9 classes, but only 8 columns}}
  %0 = gpt.cross_entropy %a, %b {classes = 9} : (tensor<4x8xf32>, tensor<4xi32>) -> tensor<f32>
  return
}

// -----

func.func @broadcast(%a: tensor<4x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{operand #1 of type 'tensor<4xf32>' does not broadcast}}
  %0 = gpt.add %a, %b : (tensor<4x8xf32>, tensor<4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @matmul(%a: tensor<4x8xf32>, %b: tensor<5x3xf32>) {
  // expected-error @+1 {{operand #1 has size 5 in dimension 0, expected 4}}
  %0 = gpt.matmul %a, %b {transpose_lhs} : (tensor<4x8xf32>, tensor<5x3xf32>) -> tensor<8x3xf32>
  return
}

// -----

func.func @sum_to_scalar(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{result #0 has rank 0, expected 1}}
  %0 = gpt.sum_rows %a : (tensor<4x8xf32>) -> tensor<f32>
  return
}

// -----

func.func @reshape(%a: tensor<?x8xf32>) {
  // expected-error @+1 {{changes the number of elements}}
  %0 = gpt.reshape %a : (tensor<?x8xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @split_sum(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{has pieces that add up to 7, expected 8}}
  %0:2 = gpt.split %a {dimension = 1} : (tensor<4x8xf32>) -> (tensor<4x3xf32>, tensor<4x4xf32>)
  return
}

// -----

func.func @split_batch(%a: tensor<?x8xf32>) {
  // expected-error @+1 {{needs a static dimension 0}}
  %0 = gpt.split %a {dimension = 0} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @concat_piece(%a: tensor<4x4xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+1 {{piece #1 of type 'tensor<3x4xf32>' is no slice}}
  %0 = gpt.concat %a, %b {dimension = 1} : (tensor<4x4xf32>, tensor<3x4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @iota() {
  // expected-error @+1 {{counts along dimension 2, but has rank 2}}
  %0 = gpt.iota 2 : tensor<4x8xi32>
  return
}

// -----

func.func @both_transposed(%x: tensor<8x8xf32>) {
  // expected-error @+1 {{may transpose only one of its operands}}
  %0 = gpt.matmul %x, %x {transpose_lhs, transpose_rhs} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return
}

// -----

func.func @narrower_product(%x: tensor<8x8xf32>) {
  // expected-error @+1 {{must give f32 or its operands' type, but gives 'bf16'}}
  %0 = gpt.matmul %x, %x : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xbf16>
  return
}

// -----

func.func @wider_bias(%x: tensor<8x8xf16>, %bias: tensor<8xf32>) {
  // expected-error @+1 {{needs a bias of its result's type, 'f16'}}
  %0 = gpt.matmul %x, %x, %bias : (tensor<8x8xf16>, tensor<8x8xf16>, tensor<8xf32>) -> tensor<8x8xf16>
  return
}

// -----

func.func @rotary_table() {
  // expected-error @+1 {{has 1 frequencies, expected 2}}
  %0:2 = gpt.rotary_table {frequencies = array<f32: 1.0>} : tensor<4x1x2xf32>, tensor<4x1x2xf32>
  return
}

// -----

!heads = tensor<2x5x3x6xf32>
!angles = tensor<5x1x4xf32>
func.func @more_pairs_than_lanes(%x: !heads, %table: !angles) {
  // expected-error @+1 {{has tables of 4 pairs, but heads of only 6 lanes}}
  %0 = gpt.rotary %x, %table, %table : (!heads, !angles, !angles) -> !heads
  return
}
