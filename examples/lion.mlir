// Lion: each weight moves by the rate, against the sign of a blend of its momentum and gradient.
!x = tensor<f32>

gpt.optimizer slots ["momentum"]
    inputs ["lr", "weight_decay", "beta1", "beta1_complement", "beta2", "beta2_complement"] {
^weight(%w: !x, %g: !x, %m: !x, %lr: !x, %decay: !x, %b1: !x, %rest1: !x, %b2: !x, %rest2: !x):
  %zero = gpt.constant 0.0 : !x
  %one = gpt.constant 1.0 : !x
  %minus_one = gpt.constant -1.0 : !x
  %past = gpt.mul %m, %b1 : (!x, !x) -> !x
  %present = gpt.mul %g, %rest1 : (!x, !x) -> !x
  %blend = gpt.add %past, %present : (!x, !x) -> !x
  %up = gpt.where lt %zero, %blend, %one, %zero : (!x, !x, !x, !x) -> !x
  %sign = gpt.where lt %blend, %zero, %minus_one, %up : (!x, !x, !x, !x) -> !x
  %pull = gpt.mul %w, %decay : (!x, !x) -> !x
  %direction = gpt.add %sign, %pull : (!x, !x) -> !x
  %step = gpt.mul %direction, %lr : (!x, !x) -> !x
  %next_w = gpt.sub %w, %step : (!x, !x) -> !x
  %old_m = gpt.mul %m, %b2 : (!x, !x) -> !x
  %new_m = gpt.mul %g, %rest2 : (!x, !x) -> !x
  %next_m = gpt.add %old_m, %new_m : (!x, !x) -> !x
  gpt.yield %next_w, %next_m : !x, !x
}
