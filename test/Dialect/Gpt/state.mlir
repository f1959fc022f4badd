// RUN: gptc-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{must have both `layers` and}}
gpt.state parameter @w : tensor<4xf32> layers 2

// -----

// expected-error @+1 {{has no elements}}
gpt.state parameter @w : tensor<0xf32>

// -----

// expected-error @+1 {{is a scalar}}
gpt.state parameter @w : tensor<f32> init #gpt.normal<1.0>

// -----

// expected-error @+1 {{has 5 real rows, but stores 4}}
gpt.state parameter @w : tensor<4xf32> rows 5

// -----

// expected-error @+1 {{starts at byte 16, expected a multiple of 256}}
gpt.state parameter @w : tensor<4xf32> within @flat at 4

// -----

// expected-error @+1 {{has externals that cover 3 rows, expected 4}}
gpt.state parameter @w : tensor<4xf32> external [#gpt.external<"w", rows 3>]

// -----

func.func @unknown() {
  // expected-error @+1 {{names no state @w}}
  %0 = gpt.read @w : tensor<4xf32>
  return
}

// -----

gpt.state gradient @w : tensor<4xf32>
func.func @mistyped(%x: tensor<5xf32>) {
  // expected-error @+1 {{but @w is 'tensor<4xf32>'}}
  gpt.accumulate @w, %x : tensor<5xf32>
  return
}

// -----

gpt.state parameter @"w{layer}" : tensor<4xf32> layers 2
func.func @outside_its_block() {
  // expected-error @+1 {{must be inside a gpt.repeat 2}}
  %0 = gpt.read @"w{layer}" : tensor<4xf32>
  return
}

// -----

!s = tensor<f32>
gpt.state parameter @w : tensor<4xf32>
func.func @no_moments(%s: !s) {
  // expected-error @+1 {{names no state @w.gradient}}
  %0 = gpt.update [@w] (%s, %s, %s) : (!s, !s, !s) -> !s
  return
}

// -----

// expected-error @+1 {{must say what it `holds` if it is a slot}}
gpt.state slot @m : tensor<4xf32>
