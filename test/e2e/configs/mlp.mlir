// Two residual MLPs. Without attention, a reference can round exactly where gptc does.
!ids = tensor<?x32xi32>
!x = tensor<?x32x64xf32>
!h = tensor<?x32x160xf32>
!logits = tensor<?x32x64xf32>

gpt.state parameter @embedding : tensor<64x64xf32> init #gpt.normal<0.2>
gpt.state parameter @head : tensor<64x64xf32> init #gpt.normal<0.2> role vocabulary
gpt.state parameter @"layers.{layer}.up" : tensor<160x64xf32> layers 2 init #gpt.normal<0.2> role column
gpt.state parameter @"layers.{layer}.bias" : tensor<160xf32> layers 2 init #gpt.fill<0.0> role column
gpt.state parameter @"layers.{layer}.down" : tensor<64x160xf32> layers 2 init #gpt.normal<0.2> role row

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @embedding : tensor<64x64xf32>
  %first = gpt.embedding %table, %tokens : (tensor<64x64xf32>, !ids) -> !x
  %last = gpt.repeat 2 (%first : !x) -> !x {
  ^bb0(%x: !x):
    %up = gpt.read @"layers.{layer}.up" : tensor<160x64xf32>
    %bias = gpt.read @"layers.{layer}.bias" : tensor<160xf32>
    %down = gpt.read @"layers.{layer}.down" : tensor<64x160xf32>
    %h = gpt.linear %x, %up, %bias : (!x, tensor<160x64xf32>, tensor<160xf32>) -> !h
    %g = gpt.gelu %h : (!h) -> !h
    %y = gpt.linear %g, %down : (!h, tensor<64x160xf32>) -> !x
    %sum = gpt.add %x, %y : (!x, !x) -> !x
    gpt.yield %sum : !x
  }
  %head = gpt.read @head : tensor<64x64xf32>
  %logits = gpt.linear %last, %head : (!x, tensor<64x64xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
