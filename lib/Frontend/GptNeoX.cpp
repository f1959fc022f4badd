// GPT-NeoX and Pythia: GPT-2's norms and MLP, with rotary positions.
#include "Experts.h"
#include "Families.h"

#include <cmath>

using namespace mlir;

namespace gptc {

void buildGptNeoX(ModuleOp module, CompileConfig config) {
  using gpt::Expr;
  using gpt::Role;
  ModelBuilder model(module, config, "gpt_neox.");
  Experts experts(model);
  const int64_t headSize = model.width / config[keys::model::numAttentionHeads];
  const gpt::RotaryTableOp rotation = model.rotaryTable(scaledFrequencies(config, headSize));
  const std::string layer = "layers.{layer}.";
  const auto drop = [&](Expr x) { return model.dropout(x, config[keys::model::residPdrop]); };
  const auto project = [&](Expr x, const std::string &name, int64_t outputs, Role role, bool bias,
                           Value counts = nullptr) {
    return model.project(
        x, {{{layer + name, outputs}}, role, bias, model.deviation, false, {}, counts});
  };
  const auto attention = [&](Expr x) {
    const bool bias = config[keys::model::attentionBias];
    // Each head's query, key and value lie together.
    const Expr packed =
        project(x, "attention.query_key_value", 3 * model.width, Role::Column, bias);
    const SmallVector<Expr> parts = model.splitHeads(packed, 3 * headSize).splitColumns(3);
    const Expr attended =
        model.attend({model.rotate(parts[0], rotation), model.rotate(parts[1], rotation), parts[2]},
                     {1 / std::sqrt(headSize), config[keys::model::attentionDropout]});
    return project(model.joinHeads(attended), "attention.dense", model.width, Role::Row, bias);
  };
  const auto mlp = [&](Expr x, Value counts) {
    const std::string name = counts ? "mlp.experts.{expert}." : "mlp.";
    const Expr hidden = project(x, name + "dense_h_to_4h", config[keys::model::intermediateSize],
                                Role::Column, true, counts);
    return project(model.gelu(hidden), name + "dense_4h_to_h", model.width, Role::Row, true,
                   counts);
  };
  const auto block = [&](Expr x, int64_t /*kind*/) {
    const Expr attended = x + drop(attention(model.layerNorm(x, layer + "input_layernorm", true)));
    const Expr input = model.layerNorm(config[keys::model::useParallelResidual] ? x : attended,
                                       layer + "post_attention_layernorm", true);
    return attended + drop(experts.mix(input, {layer + "mlp.gate"}, mlp));
  };

  const gpt::StateOp embedding =
      model.table("embed_in.weight", config[keys::model::vocabSize], Role::Vocabulary);
  const Expr x = experts.repeat(drop(model.lookUp(embedding, model.tokens())), block, model.layers);
  model.finish(model.layerNorm(x, "final_layer_norm", true), embedding,
               {"layers.*.attention.bias", "layers.*.attention.masked_bias"});
}

} // namespace gptc
