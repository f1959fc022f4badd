// Qwen3.5: gated DeltaNet, with gated attention in some layers.
#include "Families.h"
#include "RotaryModel.h"

#include <cmath>

using namespace mlir;

namespace gptc {

using gpt::Expr;

/// Scales each head to the length `length`.
static Expr withLength(Expr heads, double length) {
  gpt::ExprBuilder &b = heads.getBuilder();
  const int64_t size = gpt::shapeOf(heads).back();
  const Expr gain = b.filled(gpt::typeOf(heads).clone(size), length / std::sqrt(size));
  return b.make<gpt::RmsNormOp>(heads.getType(), heads, gain,
                                APFloat(1e-6 / static_cast<double>(size)));
}

static Expr gatedDeltaNet(RotaryModel &layers, Expr x) {
  constexpr auto column = gpt::Role::Column;
  const CompileConfig config = layers.config;
  ModelBuilder &model = layers.model;
  gpt::ExprBuilder &b = model.b;
  const int64_t keySize = config[keys::model::linearKeyHeadDim],
                valueSize = config[keys::model::linearValueHeadDim];
  const int64_t heads = config[keys::model::linearNumValueHeads];
  const int64_t keys = config[keys::model::linearNumKeyHeads] * keySize, values = heads * valueSize;
  const std::string name = RotaryModel::inLayer("linear_attn.");

  const Expr packed = layers.expand(x, "linear_attn.in_proj_qkv", 2 * keys + values);
  const Value taps = model.parameter(name + "conv1d.weight",
                                     {2 * keys + values, config[keys::model::linearConvKernelDim]},
                                     model.normal(model.deviation), column);
  const auto parts = b.make<gpt::CausalConvOp>(packed.getType(), packed, taps, model.documents())
                         .apply<gpt::SiluOp>()
                         .split(2, {keys, keys, values});
  const Expr query = withLength(model.splitHeads(parts[0], keySize), 1 / std::sqrt(keySize));
  const Expr key = withLength(model.splitHeads(parts[1], keySize), 1);

  const auto gates = model
                         .project(x, {.parts = {{name + "in_proj_z", values},
                                                {name + "in_proj_b", heads},
                                                {name + "in_proj_a", heads}},
                                      .role = column,
                                      .bias = false,
                                      .deviation = model.deviation,
                                      .fusedName = name + "in_proj_zba"})
                         .split(2, {values, heads, heads});
  const Attribute rates =
      gpt::UniformAttr::get(x.getContext(), b.ops.getF64FloatAttr(16), /*logarithm=*/true);
  const Expr rate = -model.parameter(name + "A_log", heads, rates, column).apply<gpt::ExpOp>();
  const Expr decay =
      rate * (gates[2] + model.vector(name + "dt_bias", heads, 1, column)).apply<gpt::SoftplusOp>();
  const Expr beta = gates[1].apply<gpt::SigmoidOp>();
  const Expr mixed = b.make<gpt::GatedDeltaRuleOp>(
      query, key, model.splitHeads(parts[2], valueSize), decay, beta, model.documents());
  const Expr normed = layers.plainNorm(mixed, "linear_attn.norm", config[keys::model::rmsNormEps]);
  const Expr gated =
      b.make<gpt::SwigluOp>(normed.getType(), model.splitHeads(gates[0], valueSize), normed);
  return layers.contract(model.joinHeads(gated), "linear_attn.out_proj");
}

void buildQwen35(ModuleOp module, CompileConfig config) {
  RotaryModel model(
      module, config,
      {.fullEvery = config[keys::model::fullAttentionInterval], .zeroCenteredNorms = true});
  const auto mixer = [&](Expr x) {
    return model.layer().linear
               ? gatedDeltaNet(model, x)
               : model.attention(x, {.norm = QueryKeyNorm::EachHead, .gated = true});
  };
  model.stack([&](Expr x) { return model.preNormBlock(x, mixer); });
}

} // namespace gptc
