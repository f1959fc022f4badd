// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @no_mesh(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs at least two ranks along its axis}}
  %0 = gpt.collective all_reduce over data %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 3>} {
  func.func @wrong_axis(%x: tensor<4xf32>) {
    // expected-error @+1 {{cannot turn 'tensor<4xf32>' into 'tensor<8xf32>' among 3 ranks}}
    %0 = gpt.collective all_gather over tensor %x : (tensor<4xf32>) -> tensor<8xf32>
    return
  }
}

// -----

module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 1>} {
  func.func @two_types(%x: tensor<4xf32>) {
    // expected-error @+1 {{must move only 'f32'}}
    %0 = gpt.collective all_reduce over data %x : (tensor<4xf32>) -> tensor<4xbf16>
    return
  }
}

// -----

module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 1>} {
  func.func @nowhere_to_go(%x: tensor<4xf32>) {
    // expected-error @+1 {{has 1 sources and 0 destinations}}
    gpt.collective all_reduce over data %x : (tensor<4xf32>) -> ()
    return
  }
}

// -----

gpt.state output @s : tensor<4xf32>
func.func @two_ways(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot have both results and `into`}}
  %0 = gpt.collective all_reduce over data %x into [@s] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{is shared out along a dimension that it does not have}}
gpt.state parameter @w : tensor<4xf32> sharding <split <1, [8]> over tensor>

// -----

// expected-error @+1 {{expected the name of an axis of the mesh}}
module attributes {gpt.mesh = #gpt.mesh<data 2, layers 2>} {}

// -----

gpt.state gradient @whole : tensor<128xf32>
// expected-error @+1 {{is placed `by_rank`, but is not a shard}}
gpt.state gradient @shard : tensor<64xf32> within @whole at 0 by_rank

// -----

gpt.state gradient @g : tensor<4x4xf32>
func.func @folded_past_a_read(%x: tensor<4x4xf32>) {
  %0 = gpt.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = gpt.read @g : tensor<4x4xf32>
  // expected-error @+1 {{is folded, so it must be the only user of a library call just before it}}
  gpt.accumulate @g, %0 folded : tensor<4x4xf32>
  return
}

// -----

// expected-error @+1 {{expected a positive count}}
module attributes {gpt.mesh = #gpt.mesh<data 0>} {}

// -----

// expected-error @+1 {{expected a positive count}}
gpt.state parameter @w : tensor<4xf32> sharding <shard_of -3 over data>

// -----

// expected-error @+1 {{names one axis in two parts of its sharding}}
gpt.state gradient @g : tensor<4xf32> sharding <shard_of 8 over data, partial over data + tensor>
