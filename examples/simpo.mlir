// SimPO: -ln sigmoid(beta × (the lead in mean log-probability) - gamma). It needs no reference.
!x = tensor<f32>

gpt.objective inputs ["chosen", "rejected", "chosen_length", "rejected_length", "beta"]
    metrics ["reward_margin"] {
^pair(%chosen: !x, %rejected: !x, %chosen_length: !x, %rejected_length: !x, %beta: !x):
  %chosen_mean = gpt.div %chosen, %chosen_length : (!x, !x) -> !x
  %rejected_mean = gpt.div %rejected, %rejected_length : (!x, !x) -> !x
  %lead = gpt.sub %chosen_mean, %rejected_mean : (!x, !x) -> !x
  %margin = gpt.mul %lead, %beta : (!x, !x) -> !x
  %gamma = gpt.constant 0.5 : !x
  %deficit = gpt.sub %gamma, %margin : (!x, !x) -> !x
  %loss = gpt.softplus %deficit : (!x) -> !x
  gpt.yield %loss, %margin : !x, !x
}
