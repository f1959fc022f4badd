// RUN: gptc-opt %s -split-input-file -verify-diagnostics --gpt-add-update | FileCheck %s

// CHECK:      gpt.state gradient @w.gradient
// CHECK-NEXT: gpt.state slot @gptc.slot.first_moments.w : tensor<8x4xf32> rows 5 holds "first_moments" of @w
// CHECK-NEXT: gpt.state slot @gptc.slot.second_moments.w
// CHECK-NEXT: gpt.state parameter @frozen
// CHECK-NOT:  of @frozen
gpt.state parameter @w : tensor<8x4xf32> rows 5
gpt.state gradient @w.gradient : tensor<8x4xf32> rows 5 of @w
gpt.state parameter @frozen : tensor<4xf32>
gpt.state counter @loss_sum : tensor<f32>
gpt.state input @target_count : tensor<f32>

// CHECK-LABEL: func.func @micro
// CHECK:         gpt.accumulate @w.gradient
// CHECK-NEXT:    return
// CHECK-LABEL: func.func @last
// CHECK:         gpt.accumulate @w.gradient
// CHECK:         gpt.write @step_loss
// CHECK:         gpt.write @loss_sum
// CHECK:         %[[NORM:.*]] = gpt.update [@w](
// CHECK-NEXT:    gpt.write @grad_norm, %[[NORM]]
func.func @micro() {
  %w = gpt.read @w : tensor<8x4xf32>
  gpt.accumulate @w.gradient, %w : tensor<8x4xf32>
  return
}

// -----

// expected-error @+1 {{expected the entry points, after autodiff}}
module {
}
