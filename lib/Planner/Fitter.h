// Sizes one family of strategies to the budgets.
#pragma once

#include "Appraiser.h"
#include "SearchSpace.h"

namespace gptc {

class Fitter {
public:
  Fitter(const SearchSpace &space, Appraiser &appraiser) : space(space), appraiser(appraiser) {}

  /// About the best that `family` could do with unlimited memory.
  Appraisal unlimited(const Strategy &family);
  /// A good strategy that fits, or else the one that comes closest. It adds no tiles.
  Appraisal fit(const Strategy &family);
  /// Adds ever smaller tiles to what does not fit.
  Appraisal tile(Appraisal closest);
  /// Changes the micro-batch and the loss chunk a step at a time, for as long as that pays.
  Appraisal improve(const Appraisal &from);
  /// Spends memory that is still free on keeping what the backward pass would redo, if that pays.
  Appraisal keepActivations(const Appraisal &from);
  /// Compiles in full, and then recomputes less or more if the appraisal was off.
  Lowered finish(const Appraisal &candidate);

  /// Keeps the better of the two in `best`.
  void consider(const Appraisal &candidate, std::optional<Appraisal> &best);
  /// Whether `one` is faster by enough to matter, or else closer to fitting.
  bool isBetter(const Appraisal &one, const Appraisal &other) const;

  /// What a later candidate must save, so that the model's noise buys no complexity or memory.
  static constexpr double worthwhile = 0.01;

  std::vector<Appraisal> fitting; ///< All that have been considered, and fit.

private:
  Strategy startOf(const Strategy &family) const;
  Appraisal between(const Appraisal &none, const Appraisal &full) const;
  Appraisal recomputeToFit(const Strategy &strategy);
  Appraisal shrinkBatch(Strategy strategy, llvm::function_ref<Appraisal(const Strategy &)> judge);

  const SearchSpace &space;
  Appraiser &appraiser;
};

} // namespace gptc
