#include "RotaryModel.h"

#include "support/config/ModelKeys.h"

#include <cmath>

using namespace mlir;

namespace gptc {

using gpt::Expr;
using gpt::Role;

/// What the names of the family's tensors start with.
static std::string tensorPrefix(CompileConfig config) {
  const std::string &embedding = familyKeys(config[keys::model::modelType]).files.embedding;
  return embedding.substr(0, embedding.find("embed_tokens"));
}

RotaryModel::RotaryModel(ModuleOp module, CompileConfig config, ModelForm form)
    : config(config), model(module, config, tensorPrefix(config)), form(std::move(form)),
      kinds(config, this->form.fullEvery, this->form.localFrequencies), experts(model) {
  const int64_t size =
      config[config.has(keys::model::headDim) ? keys::model::headDim : keys::model::qkRopeHeadDim];
  const double localBase =
      config.valueOr(keys::model::ropeLocalBaseFreq, config[keys::model::ropeTheta]);
  for (const LayerKind &each : kinds.distinct)
    if (each.positions != LayerKind::Positions::None && !rotations.contains(each.positions))
      rotations[each.positions] =
          model.rotaryTable(each.positions == LayerKind::Positions::Rotary
                                ? scaledFrequencies(config, size)
                                : plainFrequencies(config, size, localBase));
}

Expr RotaryModel::rmsNorm(Expr x, const std::string &fullName, Role role, double epsilon,
                          bool zeroCentered) {
  const Value gain =
      model.vector(fullName + ".weight", gpt::shapeOf(x).back(), zeroCentered ? 0 : 1, role);
  return model.b.make<gpt::RmsNormOp>(x.getType(), x, gain, APFloat(epsilon), zeroCentered);
}

Expr RotaryModel::norm(Expr x, const std::string &name, Role role) {
  return rmsNorm(x, inLayer(name), role, config[keys::model::rmsNormEps], form.zeroCenteredNorms);
}

Expr RotaryModel::plainNorm(Expr x, const std::string &name, double epsilon) {
  return rmsNorm(x, inLayer(name), Role::Replicated, epsilon, /*zeroCentered=*/false);
}

Expr RotaryModel::expand(Expr x, const std::string &name, int64_t outputs, bool bias, Role role) {
  return model.project(x, {{{inLayer(name), outputs}}, role, bias, model.deviation});
}

Expr RotaryModel::contract(Expr x, const std::string &name, bool bias, Value counts) {
  const bool scaled = config.is(keys::model::initializer, "megatron");
  return model.project(x,
                       {.parts = {{inLayer(name), model.width}},
                        .role = Role::Row,
                        .bias = bias,
                        .deviation = model.deviation / (scaled ? std::sqrt(2 * model.layers) : 1),
                        .counts = counts,
                        .byDepthFrom = isTitan() ? 0 : -1});
}

Projection RotaryModel::packed(const std::string &fused, SmallVector<Projection::Part> parts,
                               bool bias) const {
  Projection::Part whole{inLayer(fused), 0};
  for (Projection::Part &part : parts) {
    part.name = inLayer(part.name);
    whole.outputs += part.outputs;
  }
  if (form.packedInFiles)
    parts = {whole};
  return {.parts = parts,
          .role = Role::Column,
          .bias = bias,
          .deviation = model.deviation,
          .fusedName = whole.name};
}

Expr RotaryModel::rotate(Expr heads) {
  const auto table = rotations.find(layer().positions);
  return table == rotations.end() ? heads : model.rotate(heads, table->second);
}

Expr RotaryModel::attention(Expr x, const AttentionForm &attention) {
  const int64_t size = config[keys::model::headDim], heads = config[keys::model::numAttentionHeads];
  const int64_t queries = heads * size * (attention.gated ? 2 : 1);
  const int64_t keys = config[keys::model::numKeyValueHeads] * size;
  const bool bias = config.valueOr(keys::model::attentionBias, false);
  SmallVector<Expr> parts = model
                                .project(x, packed("self_attn.qkv_proj",
                                                   {{"self_attn.q_proj", queries},
                                                    {"self_attn.k_proj", keys},
                                                    {"self_attn.v_proj", keys}},
                                                   bias || attention.inputBias))
                                .split(2, {queries, keys, keys});

  std::optional<Expr> gate;
  for (auto [index, gain] : llvm::enumerate(std::array{"self_attn.q_norm", "self_attn.k_norm"})) {
    Expr &part = parts[index];
    if (attention.norm == QueryKeyNorm::AllHeads)
      part = norm(part, gain, Role::Column);
    if (attention.gated && index == 0) {
      const SmallVector<Expr> halves = model.splitHeads(part, 2 * size).splitColumns(2);
      part = halves[0];
      gate = halves[1];
    } else {
      part = model.splitHeads(part, size);
    }
    if (attention.norm == QueryKeyNorm::EachHead)
      part = norm(part, gain);
    part = rotate(part);
  }
  parts[2] = model.splitHeads(parts[2], size);
  const Value sinks = attention.sinks ? model.parameter(inLayer("self_attn.sinks"), heads,
                                                        model.normal(model.deviation), Role::Column)
                                      : Value();
  Expr attended = model.attend(
      parts, {.scale = 1 / std::sqrt(config.valueOr(keys::model::queryPreAttnScalar, size)),
              .dropout = config[keys::model::attentionDropout],
              .window = layer().window,
              .softcap = config.valueOr(keys::model::attnLogitSoftcapping, 0),
              .sinks = sinks});
  if (gate)
    attended = attended * gate->apply<gpt::SigmoidOp>();
  return contract(model.joinHeads(attended), "self_attn.o_proj", bias);
}

Expr RotaryModel::gatedMlp(Expr x, const std::string &module, const MlpNames &names, int64_t hidden,
                           Value counts) {
  const bool bias = config.valueOr(keys::model::mlpBias, counts && form.expertBias);
  Projection widening = packed(module + names.fused,
                               {{module + names.gate, hidden}, {module + names.up, hidden}}, bias);
  widening.counts = counts;
  widening.byDepthFrom = isTitan() && !counts ? hidden : -1;
  const SmallVector<Expr> halves = model.project(x, widening).splitColumns(2);
  const Expr activated =
      form.activation ? form.activation(halves[0], halves[1])
      : config.has(keys::model::activationFunction)
          ? model.gelu(halves[0]) * halves[1]
          : model.b.make<gpt::SwigluOp>(halves[0].getType(), halves[0], halves[1]);
  return contract(activated, module + names.down, bias, counts);
}

Expr RotaryModel::mlp(Expr x) {
  constexpr MlpNames usual{"gate_proj", "up_proj", "gate_up_proj", "down_proj"};
  const int64_t dense = config[keys::model::intermediateSize];
  if (!layer().experts)
    return gatedMlp(x, "mlp.", usual, dense);
  const int64_t hidden = config.valueOr(keys::model::moeIntermediateSize, dense);
  Routing routing = form.routing.value_or(Routing{"block_sparse_moe.gate"});
  routing.router = inLayer(routing.router);
  const Expr routed = experts.mix(x, routing, [&](Expr rows, Value counts) {
    return form.routing ? gatedMlp(rows, "mlp.experts.{expert}.", usual, hidden, counts)
                        : gatedMlp(rows, "block_sparse_moe.experts.{expert}.",
                                   {"w1", "w3", "w13", "w2"}, hidden, counts);
  });
  const int64_t shared = config.valueOr(keys::model::nSharedExperts, 0);
  return shared ? routed + gatedMlp(x, "mlp.shared_experts.", usual, shared * hidden) : routed;
}

Expr RotaryModel::preNormBlock(Expr x, Layer mixer) {
  const double dropout = config.valueOr(keys::model::residPdrop, 0);
  x = x + model.dropout(mixer(norm(x, "input_layernorm")), dropout);
  return x + model.dropout(mlp(norm(x, "post_attention_layernorm")), dropout);
}

void RotaryModel::stack(const AttentionForm &attention) {
  stack([&](Expr x) {
    return preNormBlock(x, [&](Expr normed) { return this->attention(normed, attention); });
  });
}

void RotaryModel::stack(Layer block) {
  const int64_t vocabulary = config[keys::model::vocabSize];
  const double ofHead = isTitan() ? 1 / std::sqrt(model.width) : model.deviation;
  const double ofEmbedding = isTitan() && !config[keys::model::tieWordEmbeddings] ? 1 : ofHead;
  // As in PyTorch, a padding id of -1 means the last row.
  std::optional<int64_t> padding;
  if (config.has(keys::model::padTokenId))
    padding = (config[keys::model::padTokenId] + vocabulary) % vocabulary;
  const gpt::StateOp embedding =
      model.table("embed_tokens.weight", vocabulary, Role::Vocabulary, ofEmbedding, padding);
  Expr x = model.lookUp(embedding, model.tokens(), padding);
  if (form.scaledEmbedding)
    x = x * std::sqrt(model.width);
  const auto ofKind = [&](Expr input, int64_t index) {
    kind = index;
    return block(input);
  };
  x = experts.repeat(x, ofKind, kinds.layersWithExperts, kinds.ofLayers);
  x = rmsNorm(x, "norm", Role::Replicated, config[keys::model::rmsNormEps], form.zeroCenteredNorms);
  model.finish(x, embedding, {"layers.*.self_attn.rotary_emb.inv_freq"}, ofHead);
}

} // namespace gptc
