// Two layers that choose within groups and normalize their gates, then one that does neither.
// parity/routing.py is its twin.

!ids = tensor<?x15xi32>
!x = tensor<?x15x16xf32>
!scores = tensor<?x15x12xf32>
!gates = tensor<?x15x3xf32>
!choices = tensor<?x15x3xi32>
!order = tensor<?x15x3x3xi32>
!rows = tensor<?x15x3x16xf32>
!logits = tensor<?x15x32xf32>
!table = tensor<32x16xf32>
!router = tensor<12x16xf32>
!bias = tensor<12xf32>
!counts = tensor<12xi32>
!experts = tensor<192x16xf32>

gpt.state parameter @embedding : !table init #gpt.normal<1.0> role vocabulary
gpt.state parameter @"layers.{layer}.router" : !router layers 2 init #gpt.normal<0.3>
gpt.state parameter @"layers.{layer}.router_bias" : !bias layers 2 init #gpt.fill<0.0>
gpt.state parameter @"layers.{layer}.balance" : !bias layers 2 init #gpt.fill<0.0> buffer
gpt.state parameter @"layers.{layer}.experts" : !experts layers 2 init #gpt.normal<0.1> role column
gpt.state parameter @top.router : !router init #gpt.normal<0.3>
gpt.state parameter @top.router_bias : !bias init #gpt.fill<0.0>
gpt.state parameter @top.balance : !bias init #gpt.fill<0.0> buffer
gpt.state parameter @top.experts : !experts init #gpt.normal<0.1>
gpt.state parameter @head : !table init #gpt.normal<0.3> role vocabulary

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @embedding : !table
  %embedded = gpt.embedding %table, %tokens : (!table, !ids) -> !x
  %y = gpt.repeat 2 (%embedded : !x) -> !x {
  ^layer(%x: !x):
    %router = gpt.read @"layers.{layer}.router" : !router
    %bias = gpt.read @"layers.{layer}.router_bias" : !bias
    %balance = gpt.read @"layers.{layer}.balance" : !bias
    %experts = gpt.read @"layers.{layer}.experts" : !experts
    %scores = gpt.router %x, %router, %bias : (!x, !router, !bias) -> !scores
    %gates, %choices = gpt.sigmoid_top_k %scores, %balance
        {groups = 4, kept_groups = 2, normalize, scale = 2.5} : (!scores, !bias) -> (!gates, !choices)
    %order, %counts = gpt.sort_choices %choices : (!choices) -> (!order, !counts)
    gpt.balance_bias %balance, %counts rate 0.01 : !bias, !counts
    %rows = gpt.dispatch %x, %order : (!x, !order) -> !rows
    %made = gpt.grouped_linear %rows, %experts, %counts : (!rows, !experts, !counts) -> !rows
    %mixed = gpt.combine %made, %order, %gates : (!rows, !order, !gates) -> !x
    %next = gpt.add %x, %mixed : (!x, !x) -> !x
    gpt.yield %next : !x
  }

  %router = gpt.read @top.router : !router
  %bias = gpt.read @top.router_bias : !bias
  %balance = gpt.read @top.balance : !bias
  %experts = gpt.read @top.experts : !experts
  %scores = gpt.router %y, %router, %bias : (!x, !router, !bias) -> !scores
  %gates, %choices = gpt.sigmoid_top_k %scores, %balance : (!scores, !bias) -> (!gates, !choices)
  %order, %counts = gpt.sort_choices %choices : (!choices) -> (!order, !counts)
  gpt.balance_bias %balance, %counts rate 0.01 : !bias, !counts
  %rows = gpt.dispatch %y, %order : (!x, !order) -> !rows
  %made = gpt.grouped_linear %rows, %experts, %counts : (!rows, !experts, !counts) -> !rows
  %mixed = gpt.combine %made, %order, %gates : (!rows, !order, !gates) -> !x
  %z = gpt.add %y, %mixed : (!x, !x) -> !x

  %head = gpt.read @head : !table
  %logits = gpt.linear %z, %head : (!x, !table) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
