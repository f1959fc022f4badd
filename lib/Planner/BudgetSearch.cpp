#include "BudgetSearch.h"

#include <bit>
#include <cmath>

namespace gptc {

using enum Strategy::Recompute;

/// `excess` as a fraction of `available`, clamped to [0, 1].
static double shareOf(int64_t excess, int64_t available) {
  return excess > 0 ? static_cast<double>(excess) / static_cast<double>(std::max(available, excess))
                    : 0;
}

bool BudgetSearch::isBetter(const StrategyCost &one, const StrategyCost &other) const {
  if (evaluator.fits(one) && evaluator.fits(other))
    return one.seconds < (1 - worthwhile) * other.seconds;
  return evaluator.shortfall(one) < evaluator.shortfall(other);
}

void BudgetSearch::consider(const StrategyCost &candidate, std::optional<StrategyCost> &best) {
  if (evaluator.fits(candidate))
    fitting.push_back(candidate);
  if (!best || isBetter(candidate, *best))
    best = candidate;
}

Strategy BudgetSearch::startOf(const Strategy &family) const {
  return space.roomiest(family, -evaluator.deviceExcess(evaluator.evaluateState(family)));
}

StrategyCost BudgetSearch::unlimited(const Strategy &family) {
  const StrategyCost plain = evaluator.evaluate(startOf(family));
  if (!family.offload.activations || !space.choosesRecomputation())
    return plain;
  const StrategyCost full = evaluator.evaluate(space.recomputing(plain.strategy, Full));
  return full.seconds < plain.seconds ? full : plain;
}

/// Estimates the selective recomputation that just fits, by interpolating linearly between `none`
/// and `full`. This overstates its time.
StrategyCost BudgetSearch::between(const StrategyCost &none, const StrategyCost &full) const {
  const double share =
      std::max(shareOf(evaluator.deviceExcess(none), none.deviceBytes - full.deviceBytes),
               shareOf(evaluator.hostExcess(none), none.hostBytes - full.hostBytes));
  const auto saved = [&](int64_t StrategyCost::*bytes) {
    return static_cast<int64_t>(std::ceil(share * static_cast<double>(none.*bytes - full.*bytes)));
  };
  const int64_t device = saved(&StrategyCost::deviceBytes), host = saved(&StrategyCost::hostBytes);
  return {space.recomputing(none.strategy, Selective, std::max(device, host)),
          none.deviceBytes - device, none.hostBytes - host,
          std::lerp(none.seconds, full.seconds, share)};
}

StrategyCost BudgetSearch::recomputeToFit(const Strategy &strategy) {
  if (!space.choosesRecomputation() ||
      (strategy.recomputeLayers && space.mostLayersToRecompute(strategy)))
    return evaluator.evaluate(strategy);
  std::optional<StrategyCost> best;
  const auto weigh = [&](const StrategyCost &candidate) {
    if (!best || isBetter(candidate, *best))
      best = candidate;
    return candidate;
  };
  // Recomputing an activation can be quicker than waiting for its transfer.
  const bool parks = strategy.offload.activations;
  const StrategyCost none = weigh(evaluator.evaluate(space.recomputing(strategy, None)));
  if (evaluator.fits(none) && !parks)
    return none;
  const StrategyCost full = evaluator.evaluate(space.recomputing(strategy, Full));
  if (!evaluator.fits(none) && evaluator.fits(full))
    weigh(between(none, full));
  if (const int64_t parked = none.hostBytes - full.hostBytes;
      parks && parked > 0 && evaluator.fits(full) && full.seconds < none.seconds)
    weigh(evaluator.evaluate(space.recomputing(strategy, Selective, parked / 2)));
  weigh(full);
  return *best;
}

StrategyCost BudgetSearch::shrinkBatch(Strategy strategy,
                                       llvm::function_ref<StrategyCost(const Strategy &)> judge) {
  const StrategyCost state = evaluator.evaluateState(strategy);
  while (true) {
    const StrategyCost now = judge(strategy);
    // Scratch memory shrinks at most in proportion to the micro-batch, so this skips no size that
    // would fit.
    const double kept =
        1 - std::max(shareOf(evaluator.deviceExcess(now), now.deviceBytes - state.deviceBytes),
                     shareOf(evaluator.hostExcess(now), now.hostBytes - state.hostBytes));
    const int64_t wanted = std::llround(std::ceil(kept * static_cast<double>(strategy.microBatch)));
    const Strategy smaller =
        space.withMicroBatch(strategy, std::min(wanted, strategy.microBatch - 1), -1);
    if (evaluator.fits(now) || std::exchange(strategy, smaller) == smaller)
      return now;
  }
}

StrategyCost BudgetSearch::fit(const Strategy &family) {
  const Strategy start = startOf(family);
  std::optional<StrategyCost> best;
  if (!evaluator.fits(evaluator.evaluate(start))) {
    consider(evaluator.evaluate(space.leanest(family)), best);
    if (!evaluator.fits(*best))
      return *best;
  }
  consider(shrinkBatch(start, [&](const Strategy &each) { return evaluator.evaluate(each); }),
           best);
  StrategyCost next =
      shrinkBatch(start, [&](const Strategy &each) { return recomputeToFit(each); });
  if (const Strategy prompt = space.withSchedule(next.strategy, 1, false);
      !evaluator.fits(next) && prompt != next.strategy)
    next = recomputeToFit(prompt);
  constexpr int64_t factor = 4;
  while (!evaluator.fits(next)) {
    const Strategy smaller = space.withChunk(next.strategy, next.strategy.lossChunk / factor);
    if (smaller == next.strategy)
      break;
    next = recomputeToFit(smaller);
  }
  consider(next, best);
  return *best;
}

std::optional<StrategyCost> BudgetSearch::recomputeLayersToFit(const StrategyCost &from) {
  const int64_t most = space.mostLayersToRecompute(from.strategy);
  if (most == 0 || evaluator.deviceExcess(from) <= 0)
    return std::nullopt;
  Strategy strategy = from.strategy;
  strategy.recomputeLayers = most;
  const StrategyCost all = evaluator.evaluate(strategy);
  if (!evaluator.fits(all))
    return all;
  const double share = shareOf(evaluator.deviceExcess(from), from.deviceBytes - all.deviceBytes);
  strategy.recomputeLayers = std::llround(std::ceil(share * static_cast<double>(most)));
  while (!evaluator.fits(evaluator.evaluate(strategy)))
    ++strategy.recomputeLayers;
  return evaluator.evaluate(strategy);
}

StrategyCost BudgetSearch::squeeze(StrategyCost closest) {
  const int64_t scratch =
      closest.deviceBytes - evaluator.evaluateState(closest.strategy).deviceBytes;
  std::optional<StrategyCost> layered = recomputeLayersToFit(closest);
  // Small tiles take very many launches, so they are the last resort.
  for (const int64_t share : {8, 64}) {
    if (!space.choosesTiles() || evaluator.deviceExcess(closest) <= 0 || scratch < share ||
        (layered && evaluator.fits(*layered) && share > 8))
      break;
    Strategy tiled = closest.strategy;
    tiled.tileBytes = static_cast<int64_t>(std::bit_floor<uint64_t>(scratch / share));
    if (const StrategyCost next = evaluator.evaluate(tiled); isBetter(next, closest))
      closest = next;
    if (const std::optional<StrategyCost> both = recomputeLayersToFit(closest))
      consider(*both, layered);
  }
  // If tiles alone fit, they leave `improve` room to recompute less.
  return layered && !evaluator.fits(closest) && isBetter(*layered, closest) ? *layered : closest;
}

StrategyCost BudgetSearch::improve(const StrategyCost &from) {
  std::optional<StrategyCost> best;
  consider(recomputeToFit(from.strategy), best);
  consider(from, best);
  Strategy at;
  do {
    at = best->strategy;
    std::vector<Strategy> near{space.withChunk(at, at.lossChunk * 2),
                               space.withChunk(at, at.lossChunk / 2)};
    for (const int64_t micro : {at.microBatch - 1, at.microBatch / 2})
      near.push_back(space.withMicroBatch(at, micro, -1));
    // A loss chunk that is limited only by the micro-batch's size grows with the micro-batch.
    const bool whole = space.withChunk(at, INT64_MAX) == at;
    for (const int64_t micro : {at.microBatch + 1, at.microBatch * 2})
      near.push_back(space.withChunk(space.withMicroBatch(at, micro, 1),
                                     std::max(at.lossChunk, whole ? startOf(at).lossChunk : 0)));
    for (const int interleave : {at.interleave / 2, at.interleave * 2})
      near.push_back(space.withSchedule(at, interleave, at.defers));
    near.push_back(space.withSchedule(at, at.interleave, !at.defers));
    for (const Strategy &strategy : near)
      if (strategy != at)
        consider(recomputeToFit(strategy), best);
  } while (best->strategy != at);
  return *best;
}

StrategyCost BudgetSearch::keepActivations(const StrategyCost &from) {
  if (!space.choosesKeeping() || from.strategy.recompute != None || from.strategy.tileBytes)
    return from;
  Strategy keeping = from.strategy;
  keeping.keepsAll = true;
  std::optional<StrategyCost> best = from;
  consider(shrinkBatch(keeping, [&](const Strategy &each) { return evaluator.evaluate(each); }),
           best);
  return *best;
}

Lowered BudgetSearch::finish(const StrategyCost &candidate) {
  Lowered lowered = evaluator.compile(candidate.strategy);
  // If the kept activations do not fit after all, the search's next round keeps fewer.
  const bool choseToKeep = candidate.strategy.keepsAll && space.choosesKeeping();
  if (!space.choosesRecomputation() || !evaluator.fits(candidate) || choseToKeep)
    return lowered;
  const StrategyCost first = lowered.cost();
  const int64_t asked = first.strategy.recomputeBytes;
  const int64_t room = -std::max(evaluator.deviceExcess(first), evaluator.hostExcess(first));
  if (room > asked / 16 && room < asked) {
    Lowered less = evaluator.compile(space.recomputing(first.strategy, Selective, asked - room));
    if (isBetter(less.cost(), first))
      return less;
  }

  constexpr int64_t maxGrowth = 64;
  const Strategy full = space.recomputing(first.strategy, Full);
  for (int64_t growth = 1; lowered.strategy != full; growth *= 4) {
    const int64_t missing = evaluator.shortfall(lowered.cost());
    if (!missing)
      break;
    // Memory is freed in whole tensors, so asking for a little more may change nothing.
    const int64_t bytes = lowered.strategy.recomputeBytes;
    const int64_t more = growth * std::max(missing, bytes / maxGrowth);
    lowered = evaluator.compile(
        growth > maxGrowth ? full : space.recomputing(full, Selective, bytes + more));
  }
  return lowered;
}

} // namespace gptc
