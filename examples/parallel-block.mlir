// An architecture that no family has, on bytes: attention and the MLP side by side, a norm on each
// head of the queries and keys, squared ReLU, learnt skips between layers, and soft-capped logits.
// parallel-block.json trains it.

!ids = tensor<?x64xi32>
!stream = tensor<?x64x96xf32>
!heads = tensor<?x64x6x16xf32>
!hidden = tensor<?x64x384xf32>
!logits = tensor<?x64x256xf32>
!square = tensor<96x96xf32>
!angles = tensor<64x1x8xf32>
!scalar = tensor<f32>

gpt.state parameter @embedding : tensor<256x96xf32> init #gpt.normal<1.0> role vocabulary
gpt.state parameter @"layers.{layer}.skip_previous" : !scalar layers 4 init #gpt.fill<0.1>
gpt.state parameter @"layers.{layer}.skip_embedding" : !scalar layers 4 init #gpt.fill<0.1>
gpt.state parameter @"layers.{layer}.norm" : tensor<96xf32> layers 4 init #gpt.fill<1.0>
gpt.state parameter @"layers.{layer}.query" : !square layers 4 init #gpt.normal<0.1> role column
gpt.state parameter @"layers.{layer}.key" : !square layers 4 init #gpt.normal<0.1> role column
gpt.state parameter @"layers.{layer}.value" : !square layers 4 init #gpt.normal<0.1> role column
gpt.state parameter @"layers.{layer}.query_norm" : tensor<16xf32> layers 4 init #gpt.fill<1.0>
gpt.state parameter @"layers.{layer}.key_norm" : tensor<16xf32> layers 4 init #gpt.fill<1.0>
gpt.state parameter @"layers.{layer}.output" : !square layers 4 init #gpt.normal<0.05> role row
gpt.state parameter @"layers.{layer}.up" : tensor<384x96xf32> layers 4 init #gpt.normal<0.1> role column
gpt.state parameter @"layers.{layer}.down" : tensor<96x384xf32> layers 4 init #gpt.normal<0.02> role row
gpt.state parameter @norm : tensor<96xf32> init #gpt.fill<1.0>
gpt.state parameter @head : tensor<256x96xf32> init #gpt.normal<0.1> role vocabulary

func.func @forward(%tokens: !ids, %targets: !ids) -> (!scalar, !logits) {
  %table = gpt.read @embedding : tensor<256x96xf32>
  %embedded = gpt.embedding %table, %tokens : (tensor<256x96xf32>, !ids) -> !stream
  %cos, %sin = gpt.rotary_table
      {frequencies = array<f32: 1.0, 0.5, 0.25, 0.125, 0.0625, 0.03125, 0.015625, 0.0078125>}
      : !angles, !angles

  // Each layer hands on its result, and what it was given.
  %last, %unused = gpt.repeat 4 (%embedded, %embedded : !stream, !stream) -> !stream, !stream {
  ^layer(%given: !stream, %previous: !stream):
    %skip_previous = gpt.read @"layers.{layer}.skip_previous" : !scalar
    %skip_embedding = gpt.read @"layers.{layer}.skip_embedding" : !scalar
    %from_previous = gpt.mul %previous, %skip_previous : (!stream, !scalar) -> !stream
    %from_embedding = gpt.mul %embedded, %skip_embedding : (!stream, !scalar) -> !stream
    %skips = gpt.add %from_previous, %from_embedding : (!stream, !stream) -> !stream
    %x = gpt.add %given, %skips : (!stream, !stream) -> !stream
    %gain = gpt.read @"layers.{layer}.norm" : tensor<96xf32>
    %normed = gpt.rms_norm %x, %gain {epsilon = 1.0e-6} : (!stream, tensor<96xf32>) -> !stream

    %wq = gpt.read @"layers.{layer}.query" : !square
    %wk = gpt.read @"layers.{layer}.key" : !square
    %wv = gpt.read @"layers.{layer}.value" : !square
    %q0 = gpt.linear %normed, %wq : (!stream, !square) -> !stream
    %k0 = gpt.linear %normed, %wk : (!stream, !square) -> !stream
    %v0 = gpt.linear %normed, %wv : (!stream, !square) -> !stream
    %q1 = gpt.reshape %q0 : (!stream) -> !heads
    %k1 = gpt.reshape %k0 : (!stream) -> !heads
    %v = gpt.reshape %v0 : (!stream) -> !heads
    %q_gain = gpt.read @"layers.{layer}.query_norm" : tensor<16xf32>
    %k_gain = gpt.read @"layers.{layer}.key_norm" : tensor<16xf32>
    %q2 = gpt.rms_norm %q1, %q_gain {epsilon = 1.0e-6} : (!heads, tensor<16xf32>) -> !heads
    %q = gpt.rotary %q2, %cos, %sin : (!heads, !angles, !angles) -> !heads
    %k2 = gpt.rms_norm %k1, %k_gain {epsilon = 1.0e-6} : (!heads, tensor<16xf32>) -> !heads
    %k = gpt.rotary %k2, %cos, %sin : (!heads, !angles, !angles) -> !heads
    %attended, %statistics = gpt.attention %q, %k, %v {scale = 0.25}
        : (!heads, !heads, !heads) -> (!heads, tensor<?x6x64xf32>)
    %joined = gpt.reshape %attended : (!heads) -> !stream
    %wo = gpt.read @"layers.{layer}.output" : !square
    %attention = gpt.linear %joined, %wo : (!stream, !square) -> !stream

    %up = gpt.read @"layers.{layer}.up" : tensor<384x96xf32>
    %wide = gpt.linear %normed, %up : (!stream, tensor<384x96xf32>) -> !hidden
    %positive = gpt.relu %wide : (!hidden) -> !hidden
    %squared = gpt.square %positive : (!hidden) -> !hidden
    %down = gpt.read @"layers.{layer}.down" : tensor<96x384xf32>
    %mlp = gpt.linear %squared, %down : (!hidden, tensor<96x384xf32>) -> !stream

    // Added to each other first, the branches need one collective between them, not two.
    %both = gpt.add %attention, %mlp : (!stream, !stream) -> !stream
    %result = gpt.add %x, %both : (!stream, !stream) -> !stream
    gpt.yield %result, %given : !stream, !stream
  }

  %gain = gpt.read @norm : tensor<96xf32>
  %final = gpt.rms_norm %last, %gain {epsilon = 1.0e-6} : (!stream, tensor<96xf32>) -> !stream
  %head = gpt.read @head : tensor<256x96xf32>
  %raw = gpt.linear %final, %head : (!stream, tensor<256x96xf32>) -> !logits
  %cap = gpt.constant 15.0 : !scalar
  %scaled = gpt.div %raw, %cap : (!logits, !scalar) -> !logits
  %bounded = gpt.tanh %scaled : (!logits) -> !logits
  %logits = gpt.mul %bounded, %cap : (!logits, !scalar) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> !scalar
  return %loss, %logits : !scalar, !logits
}
