// GPT-2: learned positions, LayerNorm, GELU.
#include "Experts.h"
#include "Families.h"

#include <cmath>

using namespace mlir;

namespace gptc {

void buildGpt2(ModuleOp module, CompileConfig config) {
  using gpt::Expr;
  using gpt::Role;
  ModelBuilder model(module, config, "transformer.");
  Experts experts(model);
  const int64_t headSize = model.width / config[keys::model::numAttentionHeads];
  const bool bias = config[keys::model::bias];
  const double residualDropout = config[keys::model::residPdrop];
  const double scale = config[keys::model::scaleAttnWeights] ? 1 / std::sqrt(headSize) : 1;

  const auto norm = [&](Expr x, const std::string &name) { return model.layerNorm(x, name, bias); };
  const auto project = [&](Expr x, const std::string &name, int64_t outputs, Role role,
                           Value counts = nullptr) {
    // Each layer adds two output projections to the residual stream. Scale them so that its
    // variance does not grow with depth.
    const double deviation =
        model.deviation / (role == Role::Row ? std::sqrt(2 * model.layers) : 1);
    return model.project(x, {{{name, outputs}}, role, bias, deviation, true, {}, counts});
  };
  const std::string layer = "h.{layer}.";
  const auto mlp = [&](Expr x, Value counts) {
    const std::string name = layer + (counts ? "mlp.experts.{expert}." : "mlp.");
    const Expr hidden =
        project(x, name + "c_fc", config[keys::model::intermediateSize], Role::Column, counts);
    return project(model.gelu(hidden), name + "c_proj", model.width, Role::Row, counts);
  };

  const gpt::StateOp wte =
      model.table("wte.weight", config[keys::model::vocabSize], Role::Vocabulary);
  const gpt::StateOp wpe =
      model.table("wpe.weight", config[keys::model::maxPositionEmbeddings], Role::Replicated);
  const Expr positions = model.positions();
  Expr x = model.lookUp(wte, model.tokens());
  x = model.dropout(x + model.lookUp(wpe, positions), config[keys::model::embdPdrop]);

  const auto block = [&](Expr x, int64_t /*kind*/) {
    const Expr packed =
        project(norm(x, layer + "ln_1"), layer + "attn.c_attn", 3 * model.width, Role::Column);
    SmallVector<Expr> queryKeyValue = packed.split(2, {model.width, model.width, model.width});
    for (Expr &part : queryKeyValue)
      part = model.splitHeads(part, headSize);
    const Expr attended =
        model.joinHeads(model.attend(queryKeyValue, {scale, config[keys::model::attnPdrop]}));
    x = x + model.dropout(project(attended, layer + "attn.c_proj", model.width, Role::Row),
                          residualDropout);
    return x + model.dropout(experts.mix(norm(x, layer + "ln_2"), {layer + "mlp.gate"}, mlp),
                             residualDropout);
  };
  x = experts.repeat(x, block, model.layers);
  model.finish(norm(x, "ln_f"), wte, {"h.*.attn.bias", "h.*.attn.masked_bias"});
}

} // namespace gptc
