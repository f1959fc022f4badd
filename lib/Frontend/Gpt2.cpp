// GPT-2: learned positions, LayerNorm, GELU.
#include "ModelBuilder.h"

#include <cmath>

using namespace mlir;

namespace gptc {

void buildGpt2(ModuleOp module, const Config &config) {
  using gpt::Expr;
  using gpt::Role;
  ModelBuilder model(module, config, "transformer.");
  const int64_t headSize = model.width / config.integer("model.num_attention_heads");
  const bool bias = config.flag("model.bias");
  const double residualDropout = config.number("model.resid_pdrop");
  const double scale = config.flag("model.scale_attn_weights") ? 1 / std::sqrt(headSize) : 1;

  const auto norm = [&](Expr x, const std::string &name) {
    const Value gain = model.vector(name + ".weight", model.width, 1);
    return model.b.make<gpt::LayerNormOp>(
        x.getType(), x, gain, bias ? model.vector(name + ".bias", model.width, 0) : Value(),
        APFloat(config.number("model.layer_norm_epsilon")));
  };
  const auto expand = [&](Expr x, const std::string &name, int64_t outputs) {
    return model.project(x, {{{name, outputs}}, Role::Column, bias, model.deviation, true});
  };
  // Each layer adds two of these to the residual stream, whose variance should not grow with depth.
  const auto contract = [&](Expr x, const std::string &name) {
    const double deviation = model.deviation / std::sqrt(2 * model.layers);
    return model.dropout(
        model.project(x, {{{name, model.width}}, Role::Row, bias, deviation, true}),
        residualDropout);
  };

  const gpt::StateOp wte =
      model.table("wte.weight", config.integer("model.vocab_size"), Role::Vocabulary);
  const gpt::StateOp wpe =
      model.table("wpe.weight", config.integer("model.max_position_embeddings"), Role::Replicated);
  const Expr positions = model.b.make<gpt::PositionsOp>(model.tokens().getType(), model.tokens());
  Expr x = model.lookUp(wte, model.tokens());
  x = model.dropout(x + model.lookUp(wpe, positions), config.number("model.embd_pdrop"));

  x = model.repeat(x, [&](Expr x) {
    const std::string layer = "h.{layer}.";
    const Expr packed = expand(norm(x, layer + "ln_1"), layer + "attn.c_attn", 3 * model.width);
    SmallVector<Expr> queryKeyValue = packed.split(2, {model.width, model.width, model.width});
    for (Expr &part : queryKeyValue)
      part = model.splitHeads(part, headSize);
    const Expr attended = model.attend(queryKeyValue, scale, config.number("model.attn_pdrop"));
    x = x + contract(attended, layer + "attn.c_proj");
    const Expr hidden = expand(norm(x, layer + "ln_2"), layer + "mlp.c_fc",
                               config.integer("model.intermediate_size"));
    const bool tanh = !config.is("model.activation_function", "gelu");
    return x + contract(model.b.make<gpt::GeluOp>(hidden.getType(), hidden, tanh),
                        layer + "mlp.c_proj");
  });
  model.finish(norm(x, "ln_f"), wte, {"h.*.attn.bias", "h.*.attn.masked_bias"});
}

} // namespace gptc
