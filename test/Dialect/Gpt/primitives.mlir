// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @where_mixed(%x: tensor<4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{compares a float with an integer}}
  %y = gpt.where lt %x, %i, %x, %x
      : (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @iota_dimension() {
  // expected-error @+1 {{counts along dimension 1, but has rank 1}}
  %i = gpt.iota 1 : tensor<4xi32>
  return
}

// -----

func.func @slice_batch(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs a static dimension 0}}
  %y = gpt.slice %x {dimension = 0, start = 0} : (tensor<?x8xf32>) -> tensor<1x8xf32>
  return
}

// -----

func.func @slice_shape(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{which is no slice of}}
  %y = gpt.slice %x {dimension = 1, start = 0} : (tensor<4x8xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @slice_range(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{takes 2 from 7 on, but there are only 8}}
  %y = gpt.slice %x {dimension = 1, start = 7} : (tensor<4x8xf32>) -> tensor<4x2xf32>
  return
}
