// The least memory that a run needs is nearly linear in its sequence length. So a few secant steps
// on estimates find where it meets the budget, and the search itself then confirms that length.
#include "gptc/Planner/LongestSequence.h"

#include "BudgetSearch.h"
#include "MeshRanking.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Planner/Search.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ConfigKeys.h"

#include <bit>

namespace gptc {
namespace {

using Limit = LongestSequence::Limit;

/// Rounds down by under 1%, to a multiple of a power of two.
int64_t roundLength(double length) {
  const auto whole = static_cast<uint64_t>(std::max(length, 0.0));
  const uint64_t unit = std::max<uint64_t>(1, std::bit_floor(whole) / 128);
  return static_cast<int64_t>(whole / unit * unit);
}

/// The shares of the two budgets that sequences of `length` tokens take.
struct Load {
  int64_t length = 0;
  double device = 0, host = 0;

  bool fits() const { return device <= 1 && host <= 1; }
};

/// Where the line through two loads meets the first budget.
std::pair<double, Limit> whereFull(const Load &one, const Load &other) {
  const auto crossing = [&](double Load::*share) {
    const double slope =
        (other.*share - one.*share) / static_cast<double>(other.length - one.length);
    if (slope <= 0)
      return other.*share <= 1 ? INFINITY : 0.0;
    return static_cast<double>(other.length) + (1 - other.*share) / slope;
  };
  return std::min(std::pair(crossing(&Load::device), Limit::DeviceMemory),
                  std::pair(crossing(&Load::host), Limit::HostMemory));
}

class LengthSearch {
public:
  LengthSearch(const Config &requested, const Target &target, LongestSequence most)
      : requested(requested), target(target), most(most), stated(*context, requested, target) {}

  /// `known` is a length that fits, or 0.
  LongestSequence run(int64_t known) {
    const LongestSequence plain = longestOn(firstMeshes(stated).back(), known, /*toBeat=*/0);
    const std::optional<Mesh> further =
        plain.tokens < most.tokens ? leanestFurtherMesh(plain.tokens) : std::nullopt;
    if (!further)
      return plain;
    const LongestSequence other = longestOn(*further, plain.tokens, plain.tokens);
    return other.tokens > plain.tokens ? other : plain;
  }

private:
  /// The mesh with a context, expert or pipeline axis that suits far longer sequences than
  /// `length`.
  std::optional<Mesh> leanestFurtherMesh(int64_t length) const {
    if (target.mesh.devices() == 1)
      return std::nullopt;
    length = std::max(length, requested[keys::train::seqLen]);
    for (const int64_t far : {std::min(most.tokens, 16 * length), length}) {
      try {
        // Every size of the context axis divides such a length.
        const Config config = withLength(far - far % std::min<int64_t>(far, target.mesh.devices()));
        const std::vector<Mesh> meshes =
            furtherMeshes(Lowering(*context, config, target), /*nothingFits=*/true);
        return meshes.empty() ? std::nullopt : std::optional(meshes.back());
      } catch (const InputError &) {
        continue; // The model takes no such length.
      }
    }
    return std::nullopt;
  }

  /// Gives up early on a mesh that cannot take more than `toBeat` tokens.
  LongestSequence longestOn(const Mesh &chosen, int64_t known, int64_t toBeat) {
    mesh = chosen;
    std::vector<Offloads> offloads = SearchSpace(stated, {mesh}).offloads();
    std::ranges::sort(offloads, std::greater(), [](const Offloads &each) {
      return std::tie(each.activations, each.parameters, each.optimizer);
    });
    LongestSequence best{known};
    std::vector<Offloads> crowded; // Those under which the device is what is full.
    for (const Offloads offload : offloads) {
      if (llvm::any_of(crowded, [&](Offloads more) { return offloadsNoMore(offload, more); }))
        continue;
      const LongestSequence found = estimate(offload, std::min(most.tokens, toBeat + toBeat / 50));
      if (offload == offloads.front() || found.tokens > best.tokens)
        best = {std::max(known, found.tokens), found.limit};
      toBeat = best.tokens;
      if (found.limit != Limit::HostMemory)
        crowded.push_back(offload);
    }
    for (double margin = 0.005; best.tokens > known && !fits(best.tokens); margin *= 2) {
      best.tokens = std::max(known, roundLength(static_cast<double>(best.tokens) * (1 - margin)));
      if (best.limit != Limit::HostMemory)
        best.limit = Limit::DeviceMemory;
    }
    best.tokens -= best.tokens % mesh.context;
    return best;
  }

  Config withLength(int64_t length) const {
    Config config = requested;
    length = roundUp(length, mesh.context);
    if (!config.has(keys::model::from) && !config.has(keys::model::graph) &&
        length > config[keys::model::maxPositionEmbeddings])
      config.set(keys::model::maxPositionEmbeddings, length);
    config.set(keys::train::seqLen, length);
    return config;
  }

  bool fits(int64_t length) const {
    try {
      return searchAnyFit(Lowering(*context, withLength(length), target)).has_value();
    } catch (const InputError &) {
      return false; // The compiler refuses such sizes.
    }
  }

  Load loadOf(const StrategyCost &cost, int64_t length) const {
    const auto share = [](int64_t bytes, std::optional<int64_t> budget) {
      return budget ? static_cast<double>(bytes) / static_cast<double>(*budget) : 0;
    };
    return {length, share(cost.deviceBytes, target.withMesh(cost.strategy.mesh).budget),
            share(cost.hostBytes, target.hostBudget)};
  }

  /// The least memory for `length`, or nothing if the compiler refuses such sizes.
  std::optional<Load> leastLoad(const Strategy &family, int64_t length) const {
    // With no room at all, the search saves all that it can, and does not stop at what fits.
    Target cramped = target;
    cramped.budget = 1;
    cramped.budgetIsGpu = false;
    try {
      const Lowering lowering(*context, withLength(length), cramped);
      const SearchSpace space(lowering, {mesh});
      StrategyEvaluator evaluator(lowering);
      return loadOf(
          BudgetSearch(space, evaluator).squeeze(evaluator.evaluate(space.leanest(family))),
          length);
    } catch (const InputError &) {
      return std::nullopt;
    }
  }

  /// Estimates the longest length under `offload`. Gives up once that is below `toBeat`.
  LongestSequence estimate(Offloads offload, int64_t toBeat) const {
    const Strategy family = SearchSpace(stated, {mesh}).families(offload).back();
    Load last = loadOf(StrategyEvaluator(stated).evaluateState(family), 0);
    if (!last.fits())
      return {0, last.device > 1 ? Limit::DeviceMemory : Limit::HostMemory};
    LongestSequence low;
    int64_t high = most.tokens + 1, length = toBeat ? toBeat : requested[keys::train::seqLen];
    int64_t refused = 0;
    while (true) {
      const std::optional<Load> load = leastLoad(family, length);
      (load && load->fits() ? low.tokens : high) = length;
      if (low.tokens == most.tokens)
        return most;
      double next = 0;
      if (load)
        std::tie(next, low.limit) = whereFull(std::exchange(last, *load), *load);
      else
        refused = length;
      if (high <= toBeat)
        return {0, load && load->device <= 1 ? Limit::HostMemory : Limit::DeviceMemory};
      const int64_t tolerance = low.tokens / 100;
      if (high - low.tokens <= 2 * tolerance + 1)
        return {low.tokens, high == refused ? Limit::Sizes : low.limit};
      length = next >= static_cast<double>(most.tokens) ? most.tokens : roundLength(next);
      if (load && load->fits() && length <= low.tokens + tolerance && length != most.tokens)
        return low;
      if (length <= low.tokens || length >= high)
        length = low.tokens + (high - low.tokens) / 2;
    }
  }

  const Config &requested;
  const Target &target;
  const LongestSequence most;
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  const Lowering stated;
  Mesh mesh; ///< The one that is being tried.
};

/// The longest sequence that the model takes, whatever the memory.
LongestSequence longestAllowed(const Config &config, bool fixedPositions) {
  if (fixedPositions)
    return {config[keys::model::maxPositionEmbeddings], Limit::Positions};
  const auto most = static_cast<int64_t>(findKey(keys::train::seqLen)->type.most);
  // A family that does not apply its window refuses a longer sequence.
  if (config.has(keys::model::slidingWindow) && !config.acceptsLength(most))
    return {config[keys::model::slidingWindow], Limit::SlidingWindow};
  return {most, Limit::Sizes};
}

/// A fixed loss chunk makes the program grow with the length, until one estimate takes minutes.
LongestSequence longestTried(const Config &config, LongestSequence allowed) {
  constexpr int64_t maxChunks = 256;
  if (config.is(keys::memory::lossChunk, "auto") || config.is(keys::memory::lossChunk, "off"))
    return allowed;
  const int64_t micro =
      config.is(keys::train::microBatch, "auto") ? 1 : config[keys::train::microBatch];
  const int64_t length =
      std::max(config[keys::train::seqLen], maxChunks * config[keys::memory::lossChunk] / micro);
  return length < allowed.tokens ? LongestSequence{length, Limit::LossChunk} : allowed;
}

} // namespace

std::string LongestSequence::explain() const {
  constexpr const char *causes[] = {"the memory budget allows no more",
                                    "the host budget allows no more",
                                    "the model has no more positions",
                                    "that is the model's sliding window",
                                    "none longer was tried, because memory.loss_chunk is fixed",
                                    "the compiler takes this model at no greater length"};
  std::string text = causes[static_cast<int>(limit)];
  if (exceededContext)
    text += strFormat("; the model was trained on at most {}", formatCount(*exceededContext));
  return text;
}

std::optional<LongestSequence> findLongestSequence(const Config &requested, const Target &target,
                                                   bool fitsNow, bool fixedPositions) {
  if (!target.budget ||
      (requested.has(keys::model::graph) && !sizeGraph(requested).used.contains(seqLenName)))
    return std::nullopt;
  LongestSequence longest =
      LengthSearch(requested, target,
                   longestTried(requested, longestAllowed(requested, fixedPositions)))
          .run(fitsNow ? requested[keys::train::seqLen] : 0);
  if (requested.has(keys::model::from) && !requested.has(keys::model::graph) &&
      longest.tokens > requested[keys::model::maxPositionEmbeddings])
    longest.exceededContext = requested[keys::model::maxPositionEmbeddings];
  return longest;
}

} // namespace gptc
