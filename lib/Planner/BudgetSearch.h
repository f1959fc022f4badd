// Sizes one family of strategies to the budgets.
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
  /// Adds ever smaller tiles to what does not fit.
  StrategyCost tile(StrategyCost closest);
  /// Changes the micro-batch and the loss chunk a step at a time, for as long as that pays.
  StrategyCost improve(const StrategyCost &from);
  /// Spends memory that is still free on keeping what the backward pass would redo, if that pays.
  StrategyCost keepActivations(const StrategyCost &from);
  /// Compiles in full, and then recomputes less or more if the cost was off.
  Lowered finish(const StrategyCost &candidate);

  /// Keeps the better of the two in `best`.
  void consider(const StrategyCost &candidate, std::optional<StrategyCost> &best);
  /// Whether `one` is faster by enough to matter, or else closer to fitting.
  bool isBetter(const StrategyCost &one, const StrategyCost &other) const;

  /// What a later candidate must save, so that the model's noise buys no complexity or memory.
  static constexpr double worthwhile = 0.01;

  std::vector<StrategyCost> fitting; ///< All that have been considered, and fit.

private:
  Strategy startOf(const Strategy &family) const;
  StrategyCost between(const StrategyCost &none, const StrategyCost &full) const;
  StrategyCost recomputeToFit(const Strategy &strategy);
  StrategyCost shrinkBatch(Strategy strategy,
                           llvm::function_ref<StrategyCost(const Strategy &)> judge);

  const SearchSpace &space;
  StrategyEvaluator &evaluator;
};

} // namespace gptc
