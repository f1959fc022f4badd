// Attention in a window of 20 with capped scores, and then full attention. Both have sinks, and
// values narrower than their keys. The first's sinks are split among tensor ranks; the second's are not.

!ids = tensor<?x200xi32>
!x = tensor<?x200x32xf32>
!wide = tensor<?x200x64xf32>
!q = tensor<?x200x4x16xf32>
!k = tensor<?x200x2x16xf32>
!v = tensor<?x200x2x8xf32>
!o = tensor<?x200x4x8xf32>
!statistics = tensor<?x4x200xf32>
!square = tensor<32x32xf32>
!sinks = tensor<4xf32>

gpt.state parameter @embedding : !square init #gpt.normal<1.0> role vocabulary
gpt.state parameter @query : tensor<64x32xf32> init #gpt.normal<0.3> role column
gpt.state parameter @key : !square init #gpt.normal<0.3> role column
gpt.state parameter @value : tensor<16x32xf32> init #gpt.normal<0.3> role column
gpt.state parameter @output : !square init #gpt.normal<0.3> role row
gpt.state parameter @split_sinks : !sinks init #gpt.normal<2.0> role column
gpt.state parameter @whole_sinks : !sinks init #gpt.normal<2.0>
gpt.state parameter @head : !square init #gpt.normal<0.1> role vocabulary

func.func @forward(%tokens: !ids, %targets: !ids, %starts: !ids {gpt.input = "document_starts"})
    -> (tensor<f32>, !x) {
  %table = gpt.read @embedding : !square
  %wq = gpt.read @query : tensor<64x32xf32>
  %wk = gpt.read @key : !square
  %wv = gpt.read @value : tensor<16x32xf32>
  %wo = gpt.read @output : !square
  %x = gpt.embedding %table, %tokens : (!square, !ids) -> !x

  %0 = gpt.linear %x, %wq : (!x, tensor<64x32xf32>) -> !wide
  %1 = gpt.linear %x, %wk : (!x, !square) -> !x
  %2 = gpt.linear %x, %wv : (!x, tensor<16x32xf32>) -> tensor<?x200x16xf32>
  %q = gpt.reshape %0 : (!wide) -> !q
  %k = gpt.reshape %1 : (!x) -> !k
  %v = gpt.reshape %2 : (tensor<?x200x16xf32>) -> !v
  %split = gpt.read @split_sinks : !sinks
  %near:2 = gpt.attention %q, %k, %v documents %starts sinks %split
      {scale = 0.3, dropout = 0.1, window = 20, softcap = 3.0}
      : (!q, !k, !v, !ids, !sinks) -> (!o, !statistics)
  %3 = gpt.reshape %near#0 : (!o) -> !x
  %y = gpt.linear %3, %wo : (!x, !square) -> !x

  %4 = gpt.linear %y, %wv : (!x, tensor<16x32xf32>) -> tensor<?x200x16xf32>
  %w = gpt.reshape %4 : (tensor<?x200x16xf32>) -> !v
  %whole = gpt.read @whole_sinks : !sinks
  %far:2 = gpt.attention %q, %k, %w documents %starts sinks %whole {scale = 0.2}
      : (!q, !k, !v, !ids, !sinks) -> (!o, !statistics)
  %5 = gpt.reshape %far#0 : (!o) -> !x
  %z = gpt.linear %5, %wo : (!x, !square) -> !x

  %sum = gpt.add %y, %z : (!x, !x) -> !x
  %head = gpt.read @head : !square
  %logits = gpt.linear %sum, %head : (!x, !square) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
