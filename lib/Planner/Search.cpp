// Families of strategies are taken simplest first. One is skipped if its state alone does not fit,
// or if it could not win even with unlimited memory. The best are then improved a step at a time,
// and only the winner is compiled in full. The context, expert and pipeline axes get a search of
// their own, where data and tensor parallelism leave something to gain.
#include "gptc/Planner/Search.h"

#include "BudgetSearch.h"
#include "MeshRanking.h"
#include "support/base/Error.h"

namespace gptc {
namespace {

constexpr size_t shownRunnersUp = 5;

void sortByTime(std::vector<StrategyCost> &all) {
  std::ranges::sort(all, {},
                    [](const StrategyCost &each) { return std::tie(each.seconds, each.strategy); });
}

class Search {
public:
  Search(const Lowering &lowering, std::vector<Mesh> meshes)
      : target(lowering.target), space(lowering, std::move(meshes)), evaluator(lowering),
        budgetSearch(space, evaluator) {}

  /// The best strategy, by estimates alone.
  StrategyCost guess() { return explore(); }
  bool fits(const StrategyCost &cost) const { return evaluator.fits(cost); }
  bool isBetter(const StrategyCost &one, const StrategyCost &other) const {
    return budgetSearch.isBetter(one, other);
  }

  Found fastest() {
    // A full compilation can prove an extrapolated estimate wrong. The next round corrects for
    // that.
    constexpr int rounds = 4;
    for (int round = 1;; ++round) {
      const StrategyCost best = explore();
      Lowered lowered = budgetSearch.finish(best);
      if (evaluator.fits(lowered.cost()) || !evaluator.fits(best) || round == rounds)
        return {std::move(lowered), runnersUpTo(best)};
    }
  }

  std::optional<StrategyCost> anyFit() {
    const std::optional<StrategyCost> leanest = squeezeLeanest(/*evenIfHopeless=*/false);
    if (!leanest || !evaluator.fits(*leanest))
      return std::nullopt;
    const StrategyCost actual = evaluator.compile(leanest->strategy).cost();
    return evaluator.fits(actual) ? std::optional(actual) : std::nullopt;
  }

private:
  /// Saves all the memory that it takes to fit. Offloading the activations rules out recomputed
  /// layers, so the offloads that come closest with it and without it are both tried.
  std::optional<StrategyCost> squeezeLeanest(bool evenIfHopeless) {
    std::optional<StrategyCost> closest[2], squeezed;
    for (const Offloads offload : space.offloads()) {
      const Strategy family = mostFrugal(offload);
      if (!evenIfHopeless && !stateFits(family))
        continue;
      std::optional<StrategyCost> &own = closest[offload.activations];
      const StrategyCost lean = evaluator.evaluate(space.leanest(family));
      // Nothing that follows relieves the host, so a strategy that fits there comes first.
      if (own && overfillsHost(*own) && !overfillsHost(lean))
        own.reset();
      if (!own || overfillsHost(*own) || !overfillsHost(lean))
        budgetSearch.consider(lean, own);
      if (!evenIfHopeless && evaluator.fits(*own))
        return own;
    }
    if (closest[0] && closest[1] && budgetSearch.isBetter(*closest[1], *closest[0]))
      std::swap(closest[0], closest[1]);
    for (const std::optional<StrategyCost> &each : closest)
      if (each && !(squeezed && evaluator.fits(*squeezed)))
        budgetSearch.consider(budgetSearch.squeeze(*each), squeezed);
    return squeezed;
  }

  bool overfillsHost(const StrategyCost &cost) const { return evaluator.hostExcess(cost) > 0; }

  bool stateFits(const Strategy &family) const {
    return evaluator.fits(evaluator.evaluateState(family));
  }

  /// The family that needs least memory is the last: it has the last mesh and the highest ZeRO
  /// stage.
  Strategy mostFrugal(Offloads offload) const { return space.families(offload).back(); }

  /// Whether `other` matches `family` except for offloading less, which is never slower.
  bool isSimpler(const Strategy &other, const Strategy &family) const {
    const bool sharded = family.mesh.size(Axes::Replicas) > 1;
    return other.mesh == family.mesh &&
           (sharded ? other.zero == family.zero : other.zero <= family.zero) &&
           offloadsNoMore(other.offload, family.offload);
  }

  bool found() const { return best && evaluator.fits(*best); }
  bool cannotWin(const StrategyCost &bound) const {
    return found() && bound.seconds >= (1 - BudgetSearch::worthwhile) * best->seconds;
  }

  void exploreFamilies(Offloads offload) {
    for (const Strategy &family : space.families(offload)) {
      if (!stateFits(family) || (found() && family.mesh.tensor > target.hardware.ranksPerMachine) ||
          llvm::any_of(bounds, [&](const StrategyCost &bound) {
            return isSimpler(bound.strategy, family) && cannotWin(bound);
          }))
        continue;
      const StrategyCost bound = bounds.emplace_back(budgetSearch.unlimited(family));
      const StrategyCost result =
          cannotWin(bound) ? bound : winners.emplace_back(budgetSearch.fit(family));
      budgetSearch.consider(result, best);
      if (evaluator.fits(result) || cannotWin(bound))
        continue;
      // If the most frugal family is far from fitting, the others are not worth compiling.
      const StrategyCost frugal = evaluator.evaluate(space.leanest(mostFrugal(offload)));
      budgetSearch.consider(frugal, best);
      constexpr int64_t far = 8;
      if (evaluator.deviceExcess(frugal) > frugal.deviceBytes / far)
        return;
    }
  }

  StrategyCost explore() {
    best.reset();
    for (std::vector<StrategyCost> *list : {&bounds, &winners, &budgetSearch.fitting})
      list->clear();
    for (const Offloads offload : space.offloads())
      // Weights are needed far more often than optimizer state, so offload them without the
      // optimizer only if nothing else fits.
      if (!found() || offload.optimizer || !offload.parameters)
        exploreFamilies(offload);
    if (!found()) {
      budgetSearch.consider(*squeezeLeanest(/*evenIfHopeless=*/true), best);
      if (found())
        return budgetSearch.improve(*best);
      // Nothing fits. Tiny loss chunks give an absurd time estimate, so keep them only if they save
      // memory.
      const StrategyCost plainer = evaluator.evaluate(space.withChunk(
          best->strategy, space.roomiest(best->strategy, best->deviceBytes).lossChunk));
      return budgetSearch.isBetter(*best, plainer) ? *best : plainer;
    }

    constexpr double withinReach = 1.1;
    constexpr size_t maxImproved = 3;
    if (llvm::none_of(winners,
                      [&](const StrategyCost &each) { return each.strategy == best->strategy; }))
      winners.push_back(*best);
    std::erase_if(winners, [&](const StrategyCost &each) {
      return !evaluator.fits(each) || each.seconds > withinReach * best->seconds;
    });
    sortByTime(winners);
    for (const StrategyCost &winner : llvm::ArrayRef(winners).take_front(maxImproved))
      budgetSearch.consider(budgetSearch.improve(winner), best);
    return budgetSearch.keepActivations(*best);
  }

  /// Picks the runners-up, preferring the best of each other family, since those tell a reader more
  /// than small variations of the winner.
  std::vector<StrategyCost> runnersUpTo(const StrategyCost &winner) {
    sortByTime(budgetSearch.fitting);
    std::vector<StrategyCost> chosen{winner};
    for (const bool byFamily : {true, false}) {
      for (const StrategyCost &candidate : budgetSearch.fitting) {
        const auto alike = [&](const StrategyCost &other) {
          const Strategy &a = candidate.strategy, &b = other.strategy;
          return byFamily
                     ? std::tie(a.mesh, a.zero, a.offload) == std::tie(b.mesh, b.zero, b.offload)
                     : a == b;
        };
        if (chosen.size() <= shownRunnersUp && llvm::none_of(chosen, alike))
          chosen.push_back(candidate);
      }
    }
    chosen.erase(chosen.begin());
    sortByTime(chosen);
    return chosen;
  }

  const Target &target;
  const SearchSpace space;
  StrategyEvaluator evaluator;
  BudgetSearch budgetSearch;
  std::optional<StrategyCost> best;
  std::vector<StrategyCost> bounds, winners;
};

/// A pass may refuse a mesh that the user did not ask for, which only rules that mesh out.
template <typename Attempt>
std::invoke_result_t<Attempt> unlessRefused(const Attempt &attempt) {
  try {
    return attempt();
  } catch (const InputError &) {
    return std::nullopt;
  }
}

} // namespace

Found searchFastest(const Lowering &lowering) {
  Search first(lowering, firstMeshes(lowering));
  const StrategyCost plain = first.guess();
  const Strategy &strategy = plain.strategy;
  const auto chose = [&](KeyName key) { return lowering.config.is(key, "auto"); };
  const bool strained =
      !first.fits(plain) || (strategy.offload.any() && chose(keys::memory::offload)) ||
      (strategy.tileBytes && chose(keys::memory::tileSize)) ||
      (strategy.recompute != Strategy::Recompute::None && chose(keys::memory::recompute)) ||
      strategy.mesh.devices() > lowering.target.hardware.ranksPerMachine;
  const std::vector<Mesh> meshes =
      strained ? furtherMeshes(lowering, !first.fits(plain)) : std::vector<Mesh>();
  if (meshes.empty())
    return first.fastest();
  Search further(lowering, meshes);
  std::optional<Found> better = unlessRefused([&]() -> std::optional<Found> {
    if (!first.isBetter(further.guess(), plain))
      return std::nullopt;
    return further.fastest();
  });
  if (!better)
    return first.fastest();
  Found found = std::move(*better);
  if (!first.fits(plain))
    return found;
  if (!first.isBetter(found.chosen.cost(), plain))
    return first.fastest();
  found.runnersUp.resize(std::min(found.runnersUp.size(), shownRunnersUp - 1));
  found.runnersUp.push_back(plain);
  sortByTime(found.runnersUp);
  return found;
}

std::optional<StrategyCost> searchAnyFit(const Lowering &lowering) {
  if (const std::optional<StrategyCost> found = Search(lowering, firstMeshes(lowering)).anyFit())
    return found;
  const std::vector<Mesh> meshes = furtherMeshes(lowering, /*nothingFits=*/true);
  return meshes.empty() ? std::nullopt
                        : unlessRefused([&] { return Search(lowering, meshes).anyFit(); });
}

} // namespace gptc
