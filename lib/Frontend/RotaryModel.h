// The layers of Llama's form: rotary positions, RMSNorm, grouped heads, SwiGLU.
#pragma once

#include "Experts.h"

namespace gptc {

/// What queries and keys are normalised over, before they are rotated.
enum class QueryKeyNorm { None, EachHead, AllHeads };

struct AttentionForm {
  QueryKeyNorm norm = QueryKeyNorm::None;
  /// Queries, keys and values have biases even without `model.attention_bias`.
  bool inputBias = false;
};

/// Builds a Llama-style model. Parameter names passed to its methods are relative to the layer.
class RotaryModel {
public:
  RotaryModel(mlir::ModuleOp module, CompileConfig config);

  gpt::Expr norm(gpt::Expr x, const std::string &name, gpt::Role role = gpt::Role::Replicated);
  gpt::Expr attention(gpt::Expr x, const AttentionForm &form);
  gpt::Expr mlp(gpt::Expr x);
  /// Attention and then the MLP, each with a norm on its input.
  gpt::Expr preNormBlock(gpt::Expr x, const AttentionForm &form);
  /// Builds the whole model: the embedding, `block` for each layer, a norm and the head.
  void stack(llvm::function_ref<gpt::Expr(gpt::Expr)> block);

private:
  /// A projection back to the residual stream.
  gpt::Expr contract(gpt::Expr x, const std::string &name, bool bias, mlir::Value counts = nullptr);
  bool isTitan() const { return config.is(keys::model::initializer, "torchtitan"); }
  gpt::Expr rmsNorm(gpt::Expr x, const std::string &fullName, gpt::Role role);
  /// The key's value, or false if the family has no such key.
  bool isSet(CompileKey<bool> key) const { return config.has(key) && config[key]; }

  const CompileConfig config;
  ModelBuilder model;
  Experts experts;
  gpt::RotaryTableOp rotation;
};

} // namespace gptc
