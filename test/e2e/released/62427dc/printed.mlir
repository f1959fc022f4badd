// A forward graph. Edit it, and train it with "model": {"graph": FILE}; gptc derives the
// backward pass, the kernels, the sharding and the memory plan. `?` is the batch. The manual's
// architectures.md is a tutorial, and ops.md lists the ops.
!heads = tensor<?x8x2x4xf32>
!ids = tensor<?x8xi32>
!logits = tensor<?x8x48xf32>
!qkv_proj = tensor<?x8x24xf32>
!split = tensor<?x8x12xf32>
!statistics = tensor<?x2x8xf32>
!stream = tensor<?x8x8xf32>
module attributes {gpt.file_names = #gpt.file_names<prefix "model.", ignored["layers.*.self_attn.rotary_emb.inv_freq"]>} {
  gpt.state parameter @embed_tokens.weight : tensor<48x8xf32> init #gpt.normal<2.000000e-01 : f64> role vocabulary external [#gpt.external<"model.embed_tokens.weight", rows 48>]
  gpt.state parameter @"layers.{layer}.input_layernorm.weight" : tensor<8xf32> layers 1 init #gpt.fill<1.000000e+00 : f64> role replicated external [#gpt.external<"model.layers.{layer}.input_layernorm.weight", rows 8>]
  gpt.state parameter @"layers.{layer}.self_attn.qkv_proj.weight" : tensor<24x8xf32> layers 1 init #gpt.normal<2.000000e-01 : f64> role column external [#gpt.external<"model.layers.{layer}.self_attn.q_proj.weight", rows 8>, #gpt.external<"model.layers.{layer}.self_attn.k_proj.weight", rows 8>, #gpt.external<"model.layers.{layer}.self_attn.v_proj.weight", rows 8>]
  gpt.state parameter @"layers.{layer}.self_attn.o_proj.weight" : tensor<8x8xf32> layers 1 init #gpt.normal<2.000000e-01 : f64> role row external [#gpt.external<"model.layers.{layer}.self_attn.o_proj.weight", rows 8>]
  gpt.state parameter @"layers.{layer}.post_attention_layernorm.weight" : tensor<8xf32> layers 1 init #gpt.fill<1.000000e+00 : f64> role replicated external [#gpt.external<"model.layers.{layer}.post_attention_layernorm.weight", rows 8>]
  gpt.state parameter @"layers.{layer}.mlp.gate_up_proj.weight" : tensor<24x8xf32> layers 1 init #gpt.normal<2.000000e-01 : f64> role column external [#gpt.external<"model.layers.{layer}.mlp.gate_proj.weight", rows 12>, #gpt.external<"model.layers.{layer}.mlp.up_proj.weight", rows 12>]
  gpt.state parameter @"layers.{layer}.mlp.down_proj.weight" : tensor<8x12xf32> layers 1 init #gpt.normal<2.000000e-01 : f64> role row external [#gpt.external<"model.layers.{layer}.mlp.down_proj.weight", rows 8>]
  gpt.state parameter @norm.weight : tensor<8xf32> init #gpt.fill<1.000000e+00 : f64> role replicated external [#gpt.external<"model.norm.weight", rows 8>]
  gpt.state parameter @lm_head.weight : tensor<48x8xf32> init #gpt.normal<2.000000e-01 : f64> role vocabulary external [#gpt.external<"lm_head.weight", rows 48>]
  func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
    %rotary_table, %rotary_table_0 = gpt.rotary_table {frequencies = array<f32: 1.000000e+00, 0.00999999977>} : tensor<8x1x2xf32>, tensor<8x1x2xf32>
    %embed_tokens.weight = gpt.read @embed_tokens.weight : tensor<48x8xf32>
    %embedding = gpt.embedding %embed_tokens.weight, %tokens : (tensor<48x8xf32>, !ids) -> !stream
    %repeat = gpt.repeat 1(%embedding : !stream) -> !stream {
    ^bb0(%x: !stream):
      %input_layernorm.weight = gpt.read @"layers.{layer}.input_layernorm.weight" : tensor<8xf32>
      %rms_norm_1 = gpt.rms_norm %x, %input_layernorm.weight {epsilon = 9.9999999999999995E-7 : f64} : (!stream, tensor<8xf32>) -> !stream
      %qkv_proj.weight = gpt.read @"layers.{layer}.self_attn.qkv_proj.weight" : tensor<24x8xf32>
      %qkv_proj = gpt.linear %rms_norm_1, %qkv_proj.weight : (!stream, tensor<24x8xf32>) -> !qkv_proj
      %split:3 = gpt.split %qkv_proj {dimension = 2 : i64} : (!qkv_proj) -> (!stream, !stream, !stream)
      %reshape = gpt.reshape %split#0 : (!stream) -> !heads
      %rotary = gpt.rotary %reshape, %rotary_table, %rotary_table_0 : (!heads, tensor<8x1x2xf32>, tensor<8x1x2xf32>) -> !heads
      %reshape_2 = gpt.reshape %split#1 : (!stream) -> !heads
      %rotary_3 = gpt.rotary %reshape_2, %rotary_table, %rotary_table_0 : (!heads, tensor<8x1x2xf32>, tensor<8x1x2xf32>) -> !heads
      %reshape_4 = gpt.reshape %split#2 : (!stream) -> !heads
      %attention, %attention_5 = gpt.attention %rotary, %rotary_3, %reshape_4 {scale = 5.000000e-01 : f64} : (!heads, !heads, !heads) -> (!heads, !statistics)
      %reshape_6 = gpt.reshape %attention : (!heads) -> !stream
      %o_proj.weight = gpt.read @"layers.{layer}.self_attn.o_proj.weight" : tensor<8x8xf32>
      %o_proj = gpt.linear %reshape_6, %o_proj.weight : (!stream, tensor<8x8xf32>) -> !stream
      %add = gpt.add %x, %o_proj : (!stream, !stream) -> !stream
      %post_attention_layernorm.weight = gpt.read @"layers.{layer}.post_attention_layernorm.weight" : tensor<8xf32>
      %rms_norm_7 = gpt.rms_norm %add, %post_attention_layernorm.weight {epsilon = 9.9999999999999995E-7 : f64} : (!stream, tensor<8xf32>) -> !stream
      %gate_up_proj.weight = gpt.read @"layers.{layer}.mlp.gate_up_proj.weight" : tensor<24x8xf32>
      %gate_up_proj = gpt.linear %rms_norm_7, %gate_up_proj.weight : (!stream, tensor<24x8xf32>) -> !qkv_proj
      %split_8:2 = gpt.split %gate_up_proj {dimension = 2 : i64} : (!qkv_proj) -> (!split, !split)
      %swiglu = gpt.swiglu %split_8#0, %split_8#1 : (!split, !split) -> !split
      %down_proj.weight = gpt.read @"layers.{layer}.mlp.down_proj.weight" : tensor<8x12xf32>
      %down_proj = gpt.linear %swiglu, %down_proj.weight : (!split, tensor<8x12xf32>) -> !stream
      %add_9 = gpt.add %add, %down_proj : (!stream, !stream) -> !stream
      gpt.yield %add_9 : !stream
    }
    %norm.weight = gpt.read @norm.weight : tensor<8xf32>
    %rms_norm = gpt.rms_norm %repeat, %norm.weight {epsilon = 9.9999999999999995E-7 : f64} : (!stream, tensor<8xf32>) -> !stream
    %lm_head.weight = gpt.read @lm_head.weight : tensor<48x8xf32>
    %logits = gpt.linear %rms_norm, %lm_head.weight : (!stream, tensor<48x8xf32>) -> !logits
    %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
    return %loss, %logits : tensor<f32>, !logits
  }
}
