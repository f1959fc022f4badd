// Llama: rotary positions, RMSNorm, grouped heads, SwiGLU.
#include "ModelBuilder.h"

#include <cmath>

using namespace mlir;

namespace gptc {

void buildLlama(ModuleOp module, const Config &config) {
  using gpt::Expr;
  using gpt::Role;
  ModelBuilder model(module, config, "model.");
  const AttentionHeads heads{config.integer("model.num_attention_heads"),
                             config.integer("model.num_key_value_heads"),
                             config.integer("model.head_dim")};
  const int64_t hidden = config.integer("model.intermediate_size");

  const auto norm = [&](Expr x, const std::string &name) {
    return model.b.make<gpt::RmsNormOp>(x.getType(), x, model.vector(name + ".weight", 1),
                                        APFloat(config.number("model.rms_norm_eps")));
  };

  const Type angles =
      RankedTensorType::get({model.sequence, 1, heads.size / 2}, model.b.ops.getF32Type());
  auto rotation = model.b.create<gpt::RotaryTableOp>(angles, angles,
                                                     APFloat(config.number("model.rope_theta")));

  const auto attention = [&](Expr x, const std::string &name) {
    const bool bias = config.flag("model.attention_bias");
    const Expr packed = model.project(x, {.parts = {{name + "q_proj", heads.queries * heads.size},
                                                    {name + "k_proj", heads.keys * heads.size},
                                                    {name + "v_proj", heads.keys * heads.size}},
                                          .role = Role::Column,
                                          .bias = bias,
                                          .deviation = model.deviation,
                                          .fusedName = name + "qkv_proj"});
    SmallVector<Expr> queryKeyValue = model.splitHeads(packed, heads);
    for (Expr &part : MutableArrayRef(queryKeyValue).drop_back())
      part =
          model.b.make<gpt::RotaryOp>(part.getType(), part, rotation.getCos(), rotation.getSin());
    const Expr attended = model.attend(queryKeyValue, 1 / std::sqrt(heads.size),
                                       config.number("model.attention_dropout"));
    return model.project(attended,
                         {{{name + "o_proj", model.width}}, Role::Row, bias, model.deviation});
  };

  const auto mlp = [&](Expr x, const std::string &name) {
    const bool bias = config.flag("model.mlp_bias");
    const Expr packed =
        model.project(x, {.parts = {{name + "gate_proj", hidden}, {name + "up_proj", hidden}},
                          .role = Role::Column,
                          .bias = bias,
                          .deviation = model.deviation,
                          .fusedName = name + "gate_up_proj"});
    const SmallVector<Expr> halves = packed.split(2, {hidden, hidden});
    return model.project(model.b.make<gpt::SwigluOp>(halves[0].getType(), halves[0], halves[1]),
                         {{{name + "down_proj", model.width}}, Role::Row, bias, model.deviation});
  };

  const gpt::StateOp embedding =
      model.table("embed_tokens.weight", config.integer("model.vocab_size"), Role::Vocabulary);
  std::optional<int64_t> padding;
  if (config.has("model.pad_token_id"))
    padding = config.integer("model.pad_token_id");

  const Expr x = model.repeat(model.lookUp(embedding, model.tokens(), padding), [&](Expr x) {
    const std::string layer = "layers.{layer}.";
    x = x + attention(norm(x, layer + "input_layernorm"), layer + "self_attn.");
    return x + mlp(norm(x, layer + "post_attention_layernorm"), layer + "mlp.");
  });
  model.finish(norm(x, "norm"), embedding, {"layers.*.self_attn.rotary_emb.inv_freq"});
}

} // namespace gptc
