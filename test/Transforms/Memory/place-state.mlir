// RUN: gptc-opt %s --gpt-place-state='optimizer keep-whole=8' | grep -w host \
// RUN:   | FileCheck %s --check-prefix=OPTIMIZER --implicit-check-not=gpt.state
// RUN: gptc-opt %s --gpt-place-state='parameters gradients keep-whole=8' | grep -w host \
// RUN:   | FileCheck %s --check-prefix=WEIGHTS --implicit-check-not=gpt.state

// Kernels read the copy, so the master weights belong to the optimizer.
// OPTIMIZER: gpt.state parameter @w :
// OPTIMIZER: gpt.state slot @gptc.slot.first_moments.w
// WEIGHTS:   gpt.state copy @w.copy
// WEIGHTS:   gpt.state gradient @w.gradient
gpt.state parameter @w : tensor<4x4xf32>
gpt.state copy @w.copy : tensor<4x4xbf16> of @w
gpt.state gradient @w.gradient : tensor<4x4xf32> of @w
gpt.state slot @gptc.slot.first_moments.w : tensor<4x4xf32> holds "first_moments" of @w

// OPTIMIZER: gpt.state slot @gptc.slot.first_moments.plain
// WEIGHTS:   gpt.state parameter @plain
gpt.state parameter @plain : tensor<4x4xf32>
gpt.state slot @gptc.slot.first_moments.plain : tensor<4x4xf32> holds "first_moments" of @plain

gpt.state parameter @small : tensor<8xf32>
gpt.state slot @gptc.slot.first_moments.small : tensor<8xf32> holds "first_moments" of @small
