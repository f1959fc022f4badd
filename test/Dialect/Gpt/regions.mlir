// RUN: gptc-opt %s -split-input-file -verify-diagnostics

!x = tensor<4xf32>
func.func @carried_type(%x: !x) {
  // expected-error @+1 {{must have the same types}}
  %0 = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: tensor<5xf32>):
    gpt.yield %x : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @yield(%x: !x) {
  // expected-error @+1 {{must end in a gpt.yield of its result types}}
  %0 = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: !x):
    gpt.yield
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @nested(%x: !x) {
  %0 = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: !x):
    // expected-error @+1 {{cannot be nested}}
    %1 = gpt.repeat 2 (%h : !x) -> !x {
    ^bb0(%i: !x):
      gpt.yield %i : !x
    }
    gpt.yield %1 : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @fused_model_op(%x: !x) {
  %0 = gpt.fusion [4] -> !x {
    // expected-error @+1 {{is not a primitive}}
    %1 = gpt.gelu %x : (!x) -> !x
    gpt.yield %1 : !x
  }
  return
}
