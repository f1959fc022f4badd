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
gpt.state parameter @w : tensor<4xf32> split #gpt.split<1, [8]>
