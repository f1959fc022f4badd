// Fits one family of strategies (offloads, mesh and ZeRO stage) to the memory budgets.
#pragma once

#include "SearchSpace.h"
#include "StrategyEvaluator.h"

namespace gptc {

class BudgetSearch {
public:
  BudgetSearch(const SearchSpace &space, StrategyEvaluator &evaluator)
      : space(space), evaluator(evaluator) {}

  /// About the best that `family` could do with unlimited memory.
  StrategyCost unlimited(const Strategy &family);
  /// A good strategy that fits, or else the one that comes closest. It adds no tiles.
  StrategyCost fit(const Strategy &family);
  /// Tries tiles, and recomputing the layers' inputs, on a strategy that does not fit.
  StrategyCost squeeze(StrategyCost closest);
  /// Changes the micro-batch, the loss chunk and a pipeline's schedule a step at a time, for as
  /// long as that pays.
  StrategyCost improve(const StrategyCost &from);
  /// Uses spare memory to save activations that would be rematerialized, if that is faster.
  StrategyCost keepActivations(const StrategyCost &from);
  /// Compiles the full model, and then recomputes less or more if the cost estimate was off.
  Lowered finish(const StrategyCost &candidate);

  /// Replaces `best` with `candidate` if that is better.
  void consider(const StrategyCost &candidate, std::optional<StrategyCost> &best);
  /// Whether `one` is faster by enough to matter, or else closer to fitting.
  bool isBetter(const StrategyCost &one, const StrategyCost &other) const;

  /// The fraction of time that a later candidate must save, so that noise in the cost model does
  /// not select a more complex or larger strategy.
  static constexpr double worthwhile = 0.01;

  std::vector<StrategyCost> fitting; ///< Every candidate considered so far that fits.

private:
  Strategy startOf(const Strategy &family) const;
  StrategyCost between(const StrategyCost &none, const StrategyCost &full) const;
  StrategyCost recomputeToFit(const Strategy &strategy);
  /// Recomputes as few layers' inputs as fit, or else all. Nothing if `from` fits the device, or if
  /// that is not the search's choice.
  std::optional<StrategyCost> recomputeLayersToFit(const StrategyCost &from);
  StrategyCost shrinkBatch(Strategy strategy,
                           llvm::function_ref<StrategyCost(const Strategy &)> judge);

  const SearchSpace &space;
  StrategyEvaluator &evaluator;
};

} // namespace gptc
