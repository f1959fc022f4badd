// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @extra_shape(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>, %e: tensor<5xf32>) {
  // expected-error @+1 {{expected a scalar or a row of 16}}
  %l = gpt.linear_cross_entropy %x, %w, %t, %e
      : (tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>, tensor<5xf32>) -> tensor<f32>
  return
}

// -----

func.func @extra_without_transform(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>, %e: tensor<f32>) {
  // expected-error @+1 {{needs a transform from a logit and each extra to one value}}
  %l = gpt.linear_cross_entropy %x, %w, %t, %e
      : (tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @transform_not_pointwise(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>) {
  %l = gpt.linear_cross_entropy %x, %w, %t
      : (tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>) -> tensor<f32> transform {
  ^bb0(%y: tensor<f32>):
  // expected-error @+1 {{is not pointwise}}
    %z = gpt.reshape %y : (tensor<f32>) -> tensor<f32>
    gpt.yield %z : tensor<f32>
  }
  return
}

// -----

func.func @extra_without_gradient(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>, %s: tensor<f32>) {
  // expected-error @+1 {{needs a result for each extra}}
  %g:2 = gpt.linear_cross_entropy_grad %x, %w, %t, %s, %s, %s
      : (tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>, tensor<f32>, tensor<f32>, tensor<f32>)
      -> (tensor<4x8xf32>, tensor<16x8xf32>)
  return
}

// -----

func.func @metric_name(%x: tensor<f32>) {
  // expected-error @+1 {{letters, digits and underscores}}
  gpt.metric "a b" %x : tensor<f32>
  return
}

// -----

func.func @metric_reserved(%x: tensor<f32>) {
  // expected-error @+1 {{which gptc reports itself}}
  gpt.metric "loss" %x : tensor<f32>
  return
}

// -----

func.func @metric_shape(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{takes a scalar or a row}}
  gpt.metric "m" %x : tensor<2x2xf32>
  return
}

// -----

func.func @metric_weight(%x: tensor<2xf32>) {
  // expected-error @+1 {{can have a weight only on a scalar}}
  gpt.metric "m" %x weight 0.5 : tensor<2xf32>
  return
}
