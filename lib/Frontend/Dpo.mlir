// DPO, as the loss of one preference pair. Edit it, and train with "objective": {"graph": FILE}. The
// manual's preferences.md lists the inputs.
!x = tensor<f32>

gpt.objective inputs ["chosen", "rejected", "chosen_reference", "rejected_reference", "beta"]
    metrics ["reward_margin", "reward_accuracy"] {
^pair(%chosen: !x, %rejected: !x, %chosen_reference: !x, %rejected_reference: !x, %beta: !x):
  // An answer's reward is beta times what its log-probability has gained on the reference's.
  %chosen_gain = gpt.sub %chosen, %chosen_reference : (!x, !x) -> !x
  %rejected_gain = gpt.sub %rejected, %rejected_reference : (!x, !x) -> !x
  %lead = gpt.sub %chosen_gain, %rejected_gain : (!x, !x) -> !x
  %margin = gpt.mul %lead, %beta : (!x, !x) -> !x

  // -ln sigmoid(margin)
  %deficit = gpt.neg %margin : (!x) -> !x
  %loss = gpt.softplus %deficit : (!x) -> !x

  %zero = gpt.constant 0.0 : !x
  %one = gpt.constant 1.0 : !x
  %correct = gpt.where lt %zero, %margin, %one, %zero : (!x, !x, !x, !x) -> !x
  gpt.yield %loss, %margin, %correct : !x, !x, !x
}
