// Turns any family's MLP into a mixture of experts, if the configuration asks for one.
#pragma once

#include "ModelBuilder.h"

namespace gptc {

/// Routing by sigmoids and a balancing bias, among the best groups; see `gpt.sigmoid_top_k`.
struct Grouped {
  int64_t groups, keptGroups;
  bool normalize;
  double scale;
  double biasUpdateRate; ///< With 0, the bias stays as it is.
};

/// How a layer's tokens choose their experts.
struct Routing {
  std::string router;        ///< The name of the router's weight, without ".weight".
  bool bias = false;         ///< Whether the router has a ".bias".
  bool softmaxFirst = false; ///< If false, `model.router_softmax` decides.
  std::optional<Grouped> sigmoid = std::nullopt;
};

class Experts {
public:
  /// Builds an MLP. `counts` goes into each `Projection`, and is null for a dense one.
  using Mlp = llvm::function_ref<gpt::Expr(gpt::Expr x, mlir::Value counts)>;

  explicit Experts(ModelBuilder &model)
      : model(model), config(model.config), b(model.b),
        count(config.has(keys::model::numLocalExperts) ? config[keys::model::numLocalExperts] : 0) {
  }

  /// `ModelBuilder::repeat`, for a block that calls `mix` in `mixingLayers` of the layers.
  gpt::Expr repeat(gpt::Expr x, ModelBuilder::Block block, int64_t mixingLayers,
                   llvm::ArrayRef<int64_t> kinds = {});
  /// Applies `mlp`, through the experts if there are any.
  gpt::Expr mix(gpt::Expr x, const Routing &routing, Mlp mlp);

private:
  struct Choice {
    mlir::Value gates, choices;
    mlir::Value balancingBias = nullptr;
  };

  Choice choose(gpt::Expr scores, const Routing &routing);
  void addLosses(gpt::Expr scores, gpt::Expr choices, const Routing &routing);
  void addBalanceLoss(gpt::Expr probabilities, gpt::Expr chosen, int64_t divisor);
  void report(llvm::StringRef name, mlir::Value sum, double weight = 0);

  ModelBuilder &model;
  const CompileConfig config;
  gpt::ExprBuilder &b;
  const int64_t count;
  /// In Mixtral's convention, the probabilities and the choices of all layers so far.
  llvm::SmallVector<gpt::Expr, 2> pooled;
};

} // namespace gptc
