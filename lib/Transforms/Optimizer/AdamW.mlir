// AdamW, as the update of one weight. Edit it, and train with "optimizer": {"graph": FILE}. The
// manual's optimizers.md lists the inputs.
!x = tensor<f32>

gpt.optimizer slots ["first_moments", "second_moments"]
    inputs ["lr", "weight_decay", "beta1", "beta1_complement", "correction1",
            "beta2", "beta2_complement", "correction2", "epsilon"] {
^weight(%w: !x, %g: !x, %m: !x, %v: !x, %lr: !x, %decay: !x, %beta1: !x, %rest1: !x,
        %correction1: !x, %beta2: !x, %rest2: !x, %correction2: !x, %epsilon: !x):
  // What depends only on the inputs is computed once a step.
  %one = gpt.constant 1.0 : !x
  %lost = gpt.mul %lr, %decay : (!x, !x) -> !x
  %shrink = gpt.sub %one, %lost : (!x, !x) -> !x
  %step_size = gpt.div %lr, %correction1 : (!x, !x) -> !x
  %root_correction = gpt.rsqrt %correction2 : (!x) -> !x

  // m = beta1 m + (1 - beta1) g
  %old_m = gpt.mul %m, %beta1 : (!x, !x) -> !x
  %new_m = gpt.mul %g, %rest1 : (!x, !x) -> !x
  %next_m = gpt.add %old_m, %new_m : (!x, !x) -> !x

  // v = beta2 v + (1 - beta2) g²
  %old_v = gpt.mul %v, %beta2 : (!x, !x) -> !x
  %square = gpt.square %g : (!x) -> !x
  %new_v = gpt.mul %square, %rest2 : (!x, !x) -> !x
  %next_v = gpt.add %old_v, %new_v : (!x, !x) -> !x

  // w = w (1 - lr decay) - lr (m / correction1) / (sqrt(v / correction2) + epsilon)
  %root = gpt.sqrt %next_v : (!x) -> !x
  %corrected = gpt.mul %root, %root_correction : (!x, !x) -> !x
  %deviation = gpt.add %corrected, %epsilon : (!x, !x) -> !x
  %direction = gpt.div %next_m, %deviation : (!x, !x) -> !x
  %step = gpt.mul %direction, %step_size : (!x, !x) -> !x
  %decayed = gpt.mul %w, %shrink : (!x, !x) -> !x
  %next_w = gpt.sub %decayed, %step : (!x, !x) -> !x
  gpt.yield %next_w, %next_m, %next_v : !x, !x, !x
}
