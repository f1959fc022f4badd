#include "RotaryModel.h"

#include "RotaryFrequencies.h"

#include <cmath>

using namespace mlir;

namespace gptc {

using gpt::Expr;
using gpt::Role;

static std::string inLayer(const std::string &name) { return "layers.{layer}." + name; }

RotaryModel::RotaryModel(ModuleOp module, CompileConfig config)
    : config(config), model(module, config, "model."), experts(model),
      rotation(model.rotaryTable(rotaryFrequencies(config))) {}

Expr RotaryModel::rmsNorm(Expr x, const std::string &fullName, Role role) {
  const Value gain = model.vector(fullName + ".weight", gpt::shapeOf(x).back(), 1, role);
  return model.b.make<gpt::RmsNormOp>(x.getType(), x, gain,
                                      APFloat(config[keys::model::rmsNormEps]));
}

Expr RotaryModel::norm(Expr x, const std::string &name, Role role) {
  return rmsNorm(x, inLayer(name), role);
}

Expr RotaryModel::contract(Expr x, const std::string &name, bool bias, Value counts) {
  const bool scaled = config.is(keys::model::initializer, "megatron");
  return model.project(x,
                       {.parts = {{name, model.width}},
                        .role = Role::Row,
                        .bias = bias,
                        .deviation = model.deviation / (scaled ? std::sqrt(2 * model.layers) : 1),
                        .counts = counts,
                        .byDepthFrom = isTitan() ? 0 : -1});
}

Expr RotaryModel::attention(Expr x, const AttentionForm &form) {
  const std::string name = inLayer("self_attn.");
  const int64_t size = config[keys::model::headDim];
  const int64_t queries = config[keys::model::numAttentionHeads] * size;
  const int64_t keys = config[keys::model::numKeyValueHeads] * size;
  const bool bias = isSet(keys::model::attentionBias);
  const Expr packed = model.project(
      x, {.parts = {{name + "q_proj", queries}, {name + "k_proj", keys}, {name + "v_proj", keys}},
          .role = Role::Column,
          .bias = bias || form.inputBias,
          .deviation = model.deviation,
          .fusedName = name + "qkv_proj"});

  const auto rotate = [&](Expr part, const std::string &gain) {
    if (form.norm == QueryKeyNorm::AllHeads)
      part = norm(part, gain, Role::Column);
    part = model.splitHeads(part, size);
    if (form.norm == QueryKeyNorm::EachHead)
      part = norm(part, gain);
    return model.b.make<gpt::RotaryOp>(part.getType(), part, rotation.getCos(), rotation.getSin());
  };
  const SmallVector<Expr> parts = packed.split(2, {queries, keys, keys});
  const Expr attended =
      model.attend({rotate(parts[0], "self_attn.q_norm"), rotate(parts[1], "self_attn.k_norm"),
                    model.splitHeads(parts[2], size)},
                   1 / std::sqrt(size), config[keys::model::attentionDropout]);
  return contract(attended, name + "o_proj", bias);
}

Expr RotaryModel::mlp(Expr x) {
  const int64_t hidden = config[keys::model::intermediateSize];
  const bool bias = isSet(keys::model::mlpBias);
  return experts.mix(x, {inLayer("block_sparse_moe.gate")}, [&](Expr x, Value counts) {
    const auto name = [&](const char *dense, const char *ofMixtral) {
      return inLayer(counts ? std::string("block_sparse_moe.experts.{expert}.") + ofMixtral
                            : std::string("mlp.") + dense);
    };
    const Expr packed = model.project(
        x, {.parts = {{name("gate_proj", "w1"), hidden}, {name("up_proj", "w3"), hidden}},
            .role = Role::Column,
            .bias = bias,
            .deviation = model.deviation,
            .fusedName = name("gate_up_proj", "w13"),
            .counts = counts,
            .byDepthFrom = isTitan() && !counts ? hidden : -1});
    const SmallVector<Expr> halves = packed.splitColumns(2);
    return contract(model.b.make<gpt::SwigluOp>(halves[0].getType(), halves[0], halves[1]),
                    name("down_proj", "w2"), bias, counts);
  });
}

Expr RotaryModel::preNormBlock(Expr x, const AttentionForm &form) {
  x = x + attention(norm(x, "input_layernorm"), form);
  return x + mlp(norm(x, "post_attention_layernorm"));
}

void RotaryModel::stack(function_ref<Expr(Expr)> block) {
  const int64_t vocabulary = config[keys::model::vocabSize];
  const double ofHead = isTitan() ? 1 / std::sqrt(model.width) : model.deviation;
  const double ofEmbedding = isTitan() && !config[keys::model::tieWordEmbeddings] ? 1 : ofHead;
  // As in PyTorch, a padding id of -1 means the last row.
  std::optional<int64_t> padding;
  if (config.has(keys::model::padTokenId))
    padding = (config[keys::model::padTokenId] + vocabulary) % vocabulary;
  const gpt::StateOp embedding =
      model.table("embed_tokens.weight", vocabulary, Role::Vocabulary, ofEmbedding, padding);
  const Expr x =
      experts.repeat(model.lookUp(embedding, model.tokens(), padding), block, model.layers);
  model.finish(rmsNorm(x, "norm", Role::Replicated), embedding,
               {"layers.*.self_attn.rotary_emb.inv_freq"}, ofHead);
}

} // namespace gptc
