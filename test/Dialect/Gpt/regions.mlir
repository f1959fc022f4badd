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

// -----

!x = tensor<4xf32>
func.func @bodies_without_a_pattern(%x: !x) {
  // expected-error @+1 {{or a `pattern` that chooses among several}}
  %0 = gpt.repeat 2 (%x : !x) -> !x {
  ^bb0(%h: !x):
    gpt.yield %h : !x
  }, {
  ^bb0(%h: !x):
    gpt.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @pattern_beyond_the_bodies(%x: !x) {
  // expected-error @+1 {{has 2 in its pattern, but its bodies are 0 to 1}}
  %0 = gpt.repeat 2 pattern [0, 2] (%x : !x) -> !x {
  ^bb0(%h: !x):
    gpt.yield %h : !x
  }, {
  ^bb0(%h: !x):
    gpt.yield %h : !x
  }
  return
}

// -----

!x = tensor<4xf32>
func.func @second_body_of_another_type(%x: !x) {
  // expected-error @+1 {{must have the same types}}
  %0 = gpt.repeat 2 pattern [0, 1] (%x : !x) -> !x {
  ^bb0(%h: !x):
    gpt.yield %h : !x
  }, {
  ^bb0(%h: tensor<5xf32>):
    gpt.yield %h : tensor<5xf32>
  }
  return
}
