// Turns any family's MLP into a mixture of experts, if the configuration asks for one.
#pragma once

#include "ModelBuilder.h"

namespace gptc {

class Experts {
public:
  /// Builds an MLP. `counts` goes into each `Projection`, and is null for a dense one.
  using Mlp = llvm::function_ref<gpt::Expr(gpt::Expr x, mlir::Value counts)>;

  explicit Experts(ModelBuilder &model)
      : model(model), config(model.config), b(model.b),
        count(config.has(keys::model::numLocalExperts) ? config[keys::model::numLocalExperts] : 0) {
  }

  /// `ModelBuilder::repeat`, for a block that calls `mix`.
  gpt::Expr repeat(gpt::Expr x, llvm::function_ref<gpt::Expr(gpt::Expr)> block);
  /// Applies `mlp`, through the experts if there are any. `router` is the name of the router's
  /// weight, without ".weight".
  gpt::Expr mix(gpt::Expr x, const std::string &router, Mlp mlp);

private:
  void addLosses(gpt::Expr scores, gpt::Expr choices);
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
