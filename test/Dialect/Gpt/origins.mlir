// RUN: gptc-opt %s --split-input-file --verify-diagnostics

module attributes {gpt.tracks_origins} {
  func.func @lost(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = gpt.neg %x {gpt.origin = #gpt.origin<forward "neg">} : (tensor<4xf32>) -> tensor<4xf32>
    // expected-error @below {{'gpt.neg' op has no gpt.origin}}
    %1 = gpt.neg %0 : (tensor<4xf32>) -> tensor<4xf32>
    return %1 : tensor<4xf32>
  }
}

// -----

module attributes {gpt.tracks_origins} {
  gpt.state output @y : tensor<4xf32>
  exec.kernel @fill columns 4 {
  ^bb0(%y: memref<?xf32>):
  }
  func.func @lost_by_a_launch() {
    %y = exec.state @y : memref<4xf32>
    // expected-error @below {{'exec.launch' op has no gpt.origin}}
    exec.launch @fill rows 1 outs(%y : memref<4xf32>)
    return
  }
}

// -----

func.func @not_an_origin(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{has a gpt.origin that is not a #gpt.origin}}
  %0 = gpt.neg %x {gpt.origin = "forward"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
