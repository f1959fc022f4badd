// Families of strategies are taken simplest first. One is skipped if its state alone does not fit,
// or if it could not win even with unlimited memory. The best are then improved a step at a time,
// and only the winner is compiled in full.
#include "gptc/Planner/Search.h"

#include "Fitter.h"

namespace gptc {
namespace {

void sortByTime(std::vector<Appraisal> &all) {
  std::ranges::sort(all, {},
                    [](const Appraisal &each) { return std::tie(each.seconds, each.strategy); });
}

class Search {
public:
  explicit Search(const Lowering &lowering)
      : target(lowering.target), space(lowering), appraiser(lowering), fitter(space, appraiser) {}

  Found fastest() {
    // A full compilation can prove an extrapolation wrong. The next round then knows better.
    constexpr int rounds = 4;
    for (int round = 1;; ++round) {
      const Appraisal best = explore();
      Lowered lowered = fitter.finish(best);
      if (appraiser.fits(lowered.appraisal()) || !appraiser.fits(best) || round == rounds)
        return {std::move(lowered), runnersUpTo(best)};
    }
  }

  std::optional<Appraisal> anyFit() {
    std::optional<Appraisal> closest;
    for (const Offloads offload : space.offloads())
      if (const Strategy family = mostFrugal(offload);
          stateFits(family) && !(closest && appraiser.fits(*closest)))
        fitter.consider(appraiser.appraise(space.leanest(family)), closest);
    if (!closest)
      return std::nullopt;
    const Appraisal tiled = fitter.tile(*closest);
    if (!appraiser.fits(tiled))
      return std::nullopt;
    const Appraisal actual = appraiser.compile(tiled.strategy).appraisal();
    return appraiser.fits(actual) ? std::optional(actual) : std::nullopt;
  }

private:
  bool stateFits(const Strategy &family) const {
    return appraiser.fits(appraiser.appraiseState(family));
  }

  /// The last family has the largest tensor size, and with it the highest stage.
  Strategy mostFrugal(Offloads offload) const { return space.families(offload).back(); }

  /// Whether `other` is `family` but for offloading less, which is never slower.
  bool isSimpler(const Strategy &other, const Strategy &family) const {
    const Offloads few = other.offload, many = family.offload;
    const bool sharded = target.withTensor(family.tensor).mesh.data > 1;
    return other.tensor == family.tensor &&
           (sharded ? other.zero == family.zero : other.zero <= family.zero) &&
           few.optimizer <= many.optimizer && few.parameters <= many.parameters &&
           few.activations <= many.activations;
  }

  bool found() const { return best && appraiser.fits(*best); }
  bool cannotWin(const Appraisal &bound) const {
    return found() && bound.seconds >= (1 - Fitter::worthwhile) * best->seconds;
  }

  void exploreFamilies(Offloads offload) {
    for (const Strategy &family : space.families(offload)) {
      if (!stateFits(family) || (found() && family.tensor > target.hardware.ranksPerMachine) ||
          llvm::any_of(bounds, [&](const Appraisal &bound) {
            return isSimpler(bound.strategy, family) && cannotWin(bound);
          }))
        continue;
      const Appraisal bound = bounds.emplace_back(fitter.unlimited(family));
      const Appraisal result = cannotWin(bound) ? bound : winners.emplace_back(fitter.fit(family));
      fitter.consider(result, best);
      if (appraiser.fits(result) || cannotWin(bound))
        continue;
      // If the most frugal family is far from fitting, the others are not worth compiling.
      const Appraisal frugal = appraiser.appraise(space.leanest(mostFrugal(offload)));
      fitter.consider(frugal, best);
      constexpr int64_t far = 8;
      if (appraiser.deviceExcess(frugal) > frugal.deviceBytes / far)
        return;
    }
  }

  Appraisal explore() {
    best.reset();
    for (std::vector<Appraisal> *list : {&bounds, &winners, &fitter.fitting})
      list->clear();
    for (const Offloads offload : space.offloads())
      // Weights are needed far more often than the optimizer, so they go alone only if they must.
      if (!found() || offload.optimizer || !offload.parameters)
        exploreFamilies(offload);
    if (!found()) {
      for (const Offloads offload : space.offloads())
        fitter.consider(appraiser.appraise(space.leanest(mostFrugal(offload))), best);
      fitter.consider(fitter.tile(*best), best);
      if (found())
        return fitter.improve(*best);
      // Tiny chunks would only make the estimate absurd, unless they also save memory.
      const Appraisal plainer = appraiser.appraise(space.withChunk(
          best->strategy, space.roomiest(best->strategy, best->deviceBytes).lossChunk));
      return fitter.isBetter(*best, plainer) ? *best : plainer;
    }

    constexpr double withinReach = 1.1;
    constexpr size_t mostImproved = 3;
    if (llvm::none_of(winners,
                      [&](const Appraisal &each) { return each.strategy == best->strategy; }))
      winners.push_back(*best);
    std::erase_if(winners, [&](const Appraisal &each) {
      return !appraiser.fits(each) || each.seconds > withinReach * best->seconds;
    });
    sortByTime(winners);
    for (const Appraisal &winner : llvm::ArrayRef(winners).take_front(mostImproved))
      fitter.consider(fitter.improve(winner), best);
    return fitter.keepActivations(*best);
  }

  /// The best of each other family first, since those tell a reader more than near neighbours do.
  std::vector<Appraisal> runnersUpTo(const Appraisal &winner) {
    constexpr size_t shown = 5;
    sortByTime(fitter.fitting);
    std::vector<Appraisal> chosen{winner};
    for (const bool byFamily : {true, false}) {
      for (const Appraisal &candidate : fitter.fitting) {
        const auto alike = [&](const Appraisal &other) {
          const Strategy &a = candidate.strategy, &b = other.strategy;
          return byFamily ? std::tie(a.tensor, a.zero, a.offload) ==
                                std::tie(b.tensor, b.zero, b.offload)
                          : a == b;
        };
        if (chosen.size() <= shown && llvm::none_of(chosen, alike))
          chosen.push_back(candidate);
      }
    }
    chosen.erase(chosen.begin());
    sortByTime(chosen);
    return chosen;
  }

  const Target &target;
  const SearchSpace space;
  Appraiser appraiser;
  Fitter fitter;
  std::optional<Appraisal> best;
  std::vector<Appraisal> bounds, winners;
};

} // namespace

Found searchFastest(const Lowering &lowering) { return Search(lowering).fastest(); }

std::optional<Appraisal> searchAnyFit(const Lowering &lowering) {
  return Search(lowering).anyFit();
}

} // namespace gptc
