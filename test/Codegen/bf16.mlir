// A kernel that loads and stores two-byte elements, through a view.
// It runs under the sanitizers, with each buffer allocated by itself.
// RUN: gptc-opt %s --gpt-pipeline | gptc-emit cpu --sanitize -o %t && %t logits | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline=cuda | gptc-emit cuda | FileCheck %s --check-prefix=SOURCE
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline=cuda | gptc-emit cuda-emulated --sanitize -o %t && %t logits | FileCheck %s %}
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline=cuda | gptc-emit cuda -o %t %}

!ids = tensor<?x3xi32>
!half = tensor<?x3x8xbf16>
!x = tensor<?x3x8xf32>

gpt.state parameter @table : tensor<5x8xf32> init #gpt.fill<0.0>

// Columns 8 to 15 have a root mean square of sqrt(137.5). Divided by it they are 0.68224, 0.76752,
// 0.85280, 0.93808, 1.02336, 1.10864, 1.19392 and 1.27920, which bf16 rounds to 8 bits.
// CHECK:      0.6835938
// CHECK-NEXT: 0.765625
// CHECK-NEXT: 0.8515625
// CHECK-NEXT: 0.9375
// CHECK-NEXT: 1.023438
// CHECK-NEXT: 1.109375
// CHECK-NEXT: 1.195312
// CHECK-NEXT: 1.28125

// Eight lanes of bf16 make a 16-byte access.
// SOURCE:      using rms_norm_team = Team<8, 1, 8>;
// SOURCE:      rms_norm(Rows rows, const BFloat16 *in0, const BFloat16 *in1, BFloat16 *out0)
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %table = gpt.read @table : tensor<5x8xf32>
  %columns = gpt.iota 2 : tensor<?x3x16xi32>
  %wide = gpt.convert %columns : (tensor<?x3x16xi32>) -> tensor<?x3x16xbf16>
  %low, %high = gpt.split %wide {dimension = 2} : (tensor<?x3x16xbf16>) -> (!half, !half)
  %ones = gpt.constant 1.0 : tensor<bf16>
  %g = gpt.broadcast %ones : (tensor<bf16>) -> tensor<8xbf16>
  %normal = gpt.rms_norm %high, %g {epsilon = 1.0e-9} : (!half, tensor<8xbf16>) -> !half
  // Reshaping ends the kernel, so the value is stored.
  %flat = gpt.reshape %normal : (!half) -> tensor<?x24xbf16>
  %stored = gpt.reshape %flat : (tensor<?x24xbf16>) -> !half
  %0 = gpt.convert %stored : (!half) -> !x
  %1 = gpt.embedding %table, %tokens : (tensor<5x8xf32>, !ids) -> !x
  %logits = gpt.add %0, %1 : (!x, !x) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
