// The families whose experts differ from Mixtral's.
#include "Families.h"
#include "RotaryModel.h"

#include <cmath>

using namespace mlir;

namespace gptc {

using gpt::Expr;

void buildQwen3Moe(ModuleOp module, CompileConfig config) {
  const Routing routing{.router = "mlp.gate", .softmaxFirst = !config[keys::model::normTopkProb]};
  RotaryModel(module, config, {.routing = routing}).stack({.norm = QueryKeyNorm::EachHead});
}

static Expr clampedSwiglu(Expr gate, Expr up) {
  constexpr double limit = 7, slope = 1.702;
  gate = gate.apply<gpt::MinOp>(gate.constant(limit));
  up = up.apply<gpt::MinOp>(up.constant(limit)).apply<gpt::MaxOp>(up.constant(-limit));
  return (up + 1.0) * (gate * (gate * slope).apply<gpt::SigmoidOp>());
}

void buildGptOss(ModuleOp module, CompileConfig config) {
  const ModelForm form{.fullEvery = 2,
                       .activation = clampedSwiglu,
                       .routing = Routing{.router = "mlp.router", .bias = true},
                       .expertBias = true};
  RotaryModel(module, config, form).stack({.sinks = true});
}

/// Queries, keys and values are expanded from narrow latents. Only the last lanes of queries and
/// keys are rotated, and all heads share those of the keys.
static Expr latentAttention(RotaryModel &layers, Expr x) {
  constexpr double epsilon = 1e-6;
  const CompileConfig config = layers.config;
  ModelBuilder &model = layers.model;
  const int64_t heads = config[keys::model::numAttentionHeads],
                rank = config[keys::model::kvLoraRank];
  const int64_t plain = config[keys::model::qkNopeHeadDim],
                rotated = config[keys::model::qkRopeHeadDim];
  const int64_t valueSize = config[keys::model::vHeadDim];
  const bool bias = config[keys::model::attentionBias],
             compressed = config.has(keys::model::qLoraRank);
  const auto compress = [&](const char *name, int64_t outputs) {
    return layers.expand(x, name, outputs, bias, gpt::Role::Replicated);
  };
  const auto expand = [&](Expr latent, const char *name, int64_t rest) {
    const Expr packed = layers.expand(latent, name, heads * (plain + rest));
    return model.splitHeads(packed, plain + rest).split(3, {plain, rest});
  };

  const Expr ofQueries =
      compressed ? layers.plainNorm(compress("self_attn.q_a_proj", config[keys::model::qLoraRank]),
                                    "self_attn.q_a_layernorm", epsilon)
                 : x;
  const auto query =
      expand(ofQueries, compressed ? "self_attn.q_b_proj" : "self_attn.q_proj", rotated);
  const Expr queries = model.b.concat({query[0], layers.rotate(query[1])}, 3);
  const auto latent =
      compress("self_attn.kv_a_proj_with_mqa", rank + rotated).split(2, {rank, rotated});
  const auto keyValue = expand(layers.plainNorm(latent[0], "self_attn.kv_a_layernorm", epsilon),
                               "self_attn.kv_b_proj", valueSize);
  const Expr shared = model.b.make<gpt::BroadcastOp>(
      query[1].getType(), layers.rotate(model.splitHeads(latent[1], rotated)));
  const double magnitude =
      yarnMagnitude(config, config.valueOr(keys::model::ropeScalingMscaleAllDim, 0));
  const Expr attended = model.attend(
      {queries, model.b.concat({keyValue[0], shared}, 3), keyValue[1]},
      {magnitude * magnitude / std::sqrt(plain + rotated), config[keys::model::attentionDropout]});
  return layers.contract(model.joinHeads(attended), "self_attn.o_proj", bias);
}

void buildDeepseekV3(ModuleOp module, CompileConfig config) {
  const Grouped groups{.groups = config[keys::model::nGroup],
                       .keptGroups = config[keys::model::topkGroup],
                       .normalize = config[keys::model::normTopkProb],
                       .scale = config[keys::model::routedScalingFactor],
                       .biasUpdateRate = config[keys::model::routerBiasUpdateRate]};
  RotaryModel model(module, config, {.routing = Routing{.router = "mlp.gate", .sigmoid = groups}});
  model.stack([&](Expr x) {
    return model.preNormBlock(x, [&](Expr normed) { return latentAttention(model, normed); });
  });
}

} // namespace gptc
