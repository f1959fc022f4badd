// The layers of Llama's form: rotary positions, RMSNorm, grouped heads, a gated MLP.
#pragma once

#include "Experts.h"
#include "LayerKinds.h"

#include <map>

namespace gptc {

/// How a whole model departs from Llama's form, besides what its keys say.
struct ModelForm {
  int64_t fullEvery = 0;         ///< See `LayerKinds`.
  bool localFrequencies = false; ///< Likewise.
  bool zeroCenteredNorms = false;
  bool scaledEmbedding = false; ///< Lookups are multiplied by the square root of the width.
  bool packedInFiles = false;   ///< Files hold Q, K and V as one tensor, and gate and up as one.
  /// The MLP's hidden layer. SwiGLU if null, or GeGLU with `model.activation_function`.
  gpt::Expr (*activation)(gpt::Expr gate, gpt::Expr up) = nullptr;
  /// The router's name is relative to the layer. If unset, experts are named as in Mixtral.
  std::optional<Routing> routing = std::nullopt;
  bool expertBias = false;
};

/// What queries and keys are normalised over, before they are rotated.
enum class QueryKeyNorm { None, EachHead, AllHeads };

struct AttentionForm {
  QueryKeyNorm norm = QueryKeyNorm::None;
  /// Queries, keys and values have biases even without `model.attention_bias`.
  bool inputBias = false;
  bool sinks = false;
  /// Each head's query is followed by a gate, whose sigmoid multiplies the head's output.
  bool gated = false;
};

/// Builds a Llama-style model. Parameter names passed to its methods are relative to the layer.
class RotaryModel {
public:
  using Layer = llvm::function_ref<gpt::Expr(gpt::Expr)>;

  RotaryModel(mlir::ModuleOp module, CompileConfig config, ModelForm form = {});

  static std::string inLayer(const std::string &name) { return "layers.{layer}." + name; }
  /// The kind of the layer that is being built.
  const LayerKind &layer() const { return kinds.distinct[kind]; }

  gpt::Expr norm(gpt::Expr x, const std::string &name, gpt::Role role = gpt::Role::Replicated);
  /// An RMSNorm with a plain gain, whatever the model's form.
  gpt::Expr plainNorm(gpt::Expr x, const std::string &name, double epsilon);
  /// A projection out of the residual stream, or between two others.
  gpt::Expr expand(gpt::Expr x, const std::string &name, int64_t outputs, bool bias = false,
                   gpt::Role role = gpt::Role::Column);
  /// A projection back to the residual stream.
  gpt::Expr contract(gpt::Expr x, const std::string &name, bool bias = false,
                     mlir::Value counts = nullptr);
  /// Applies the layer's rotary positions, if it has any.
  gpt::Expr rotate(gpt::Expr heads);
  gpt::Expr attention(gpt::Expr x, const AttentionForm &attention);
  /// The layer's MLP, or its experts.
  gpt::Expr mlp(gpt::Expr x);
  /// `mixer`, such as attention, and then the MLP, each with a norm on its input.
  gpt::Expr preNormBlock(gpt::Expr x, Layer mixer);
  /// Builds the whole model: the embedding, `block` for each layer, a norm and the head.
  void stack(Layer block);
  /// The same, for `preNormBlock` with this attention.
  void stack(const AttentionForm &attention);

  const CompileConfig config;
  ModelBuilder model;

private:
  struct MlpNames {
    const char *gate, *up, *fused, *down;
  };

  gpt::Expr gatedMlp(gpt::Expr x, const std::string &module, const MlpNames &names, int64_t hidden,
                     mlir::Value counts = nullptr);
  /// One GEMM for several `parts`. It is called `fused`, and so is its tensor if files pack it.
  Projection packed(const std::string &fused, llvm::SmallVector<Projection::Part> parts,
                    bool bias) const;
  gpt::Expr rmsNorm(gpt::Expr x, const std::string &fullName, gpt::Role role, double epsilon,
                    bool zeroCentered);
  bool isTitan() const { return config.is(keys::model::initializer, "torchtitan"); }

  const ModelForm form;
  const LayerKinds kinds;
  int64_t kind = 0;
  Experts experts;
  std::map<LayerKind::Positions, gpt::RotaryTableOp> rotations;
};

} // namespace gptc
