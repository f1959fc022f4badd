// Two layers, each a convolution of packed queries, keys and values, and then the gated delta rule.

!ids = tensor<?x150xi32>
!x = tensor<?x150x32xf32>
!packed = tensor<?x150x56xf32>
!narrow = tensor<?x150x12xf32>
!keys = tensor<?x150x2x6xf32>
!values = tensor<?x150x4x8xf32>
!gates = tensor<?x150x4xf32>
!states = tensor<?x4x3x6x8xf32>
!square = tensor<32x32xf32>
!gate = tensor<4x32xf32>

gpt.state parameter @embedding : !square init #gpt.normal<1.0> role vocabulary
gpt.state parameter @"layers.{layer}.qkv.weight" : tensor<56x32xf32> layers 2 init #gpt.normal<0.2> role column
gpt.state parameter @"layers.{layer}.taps" : tensor<56x4xf32> layers 2 init #gpt.normal<0.5> role column
gpt.state parameter @"layers.{layer}.a.weight" : !gate layers 2 init #gpt.normal<0.3> role column
gpt.state parameter @"layers.{layer}.b.weight" : !gate layers 2 init #gpt.normal<0.3> role column
gpt.state parameter @"layers.{layer}.rate" : tensor<4xf32> layers 2 init #gpt.fill<-3.0> role column
gpt.state parameter @"layers.{layer}.out.weight" : !square layers 2 init #gpt.normal<0.5> role row
gpt.state parameter @length : tensor<6xf32> init #gpt.fill<0.4>
gpt.state parameter @head : !square init #gpt.normal<0.1> role vocabulary

func.func @forward(%tokens: !ids, %targets: !ids, %starts: !ids {gpt.input = "document_starts"})
    -> (tensor<f32>, !x) {
  %table = gpt.read @embedding : !square
  %embedded = gpt.embedding %table, %tokens : (!square, !ids) -> !x
  %top = gpt.repeat 2 (%embedded : !x) -> !x {
  ^layer(%x: !x):
    %wqkv = gpt.read @"layers.{layer}.qkv.weight" : tensor<56x32xf32>
    %taps = gpt.read @"layers.{layer}.taps" : tensor<56x4xf32>
    %0 = gpt.linear %x, %wqkv : (!x, tensor<56x32xf32>) -> !packed
    %1 = gpt.causal_conv %0, %taps documents %starts : (!packed, tensor<56x4xf32>, !ids) -> !packed
    %2 = gpt.silu %1 : (!packed) -> !packed
    %3:3 = gpt.split %2 {dimension = 2} : (!packed) -> (!narrow, !narrow, !x)
    %q = gpt.reshape %3#0 : (!narrow) -> !keys
    %4 = gpt.reshape %3#1 : (!narrow) -> !keys
    %v = gpt.reshape %3#2 : (!x) -> !values
    %length = gpt.read @length : tensor<6xf32>
    %k = gpt.rms_norm %4, %length {epsilon = 1.0e-6} : (!keys, tensor<6xf32>) -> !keys

    %wa = gpt.read @"layers.{layer}.a.weight" : !gate
    %wb = gpt.read @"layers.{layer}.b.weight" : !gate
    %rate = gpt.read @"layers.{layer}.rate" : tensor<4xf32>
    %a = gpt.linear %x, %wa : (!x, !gate) -> !gates
    %b = gpt.linear %x, %wb : (!x, !gate) -> !gates
    %5 = gpt.exp %rate : (tensor<4xf32>) -> tensor<4xf32>
    %6 = gpt.neg %5 : (tensor<4xf32>) -> tensor<4xf32>
    %7 = gpt.softplus %a : (!gates) -> !gates
    %g = gpt.mul %7, %6 : (!gates, tensor<4xf32>) -> !gates
    %beta = gpt.sigmoid %b : (!gates) -> !gates
    %o, %states = gpt.gated_delta_rule %q, %k, %v, %g, %beta documents %starts
        : (!keys, !keys, !values, !gates, !gates, !ids) -> (!values, !states)

    %wo = gpt.read @"layers.{layer}.out.weight" : !square
    %8 = gpt.reshape %o : (!values) -> !x
    %9 = gpt.linear %8, %wo : (!x, !square) -> !x
    %y = gpt.add %x, %9 : (!x, !x) -> !x
    gpt.yield %y : !x
  }
  %head = gpt.read @head : !square
  %logits = gpt.linear %top, %head : (!x, !square) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
