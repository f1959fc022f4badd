#include "Fitter.h"

#include <bit>
#include <cmath>

namespace gptc {

using enum Strategy::Recompute;

/// The share of `available` that `excess` is, from 0 to 1.
static double shareOf(int64_t excess, int64_t available) {
  return excess > 0 ? static_cast<double>(excess) / static_cast<double>(std::max(available, excess))
                    : 0;
}

bool Fitter::isBetter(const Appraisal &one, const Appraisal &other) const {
  if (appraiser.fits(one) && appraiser.fits(other))
    return one.seconds < (1 - worthwhile) * other.seconds;
  return appraiser.shortfall(one) < appraiser.shortfall(other);
}

void Fitter::consider(const Appraisal &candidate, std::optional<Appraisal> &best) {
  if (appraiser.fits(candidate))
    fitting.push_back(candidate);
  if (!best || isBetter(candidate, *best))
    best = candidate;
}

Strategy Fitter::startOf(const Strategy &family) const {
  return space.roomiest(family, -appraiser.deviceExcess(appraiser.appraiseState(family)));
}

Appraisal Fitter::unlimited(const Strategy &family) {
  const Appraisal plain = appraiser.appraise(startOf(family));
  if (!family.offload.activations || !space.choosesRecomputation())
    return plain;
  const Appraisal full = appraiser.appraise(space.recomputing(plain.strategy, Full));
  return full.seconds < plain.seconds ? full : plain;
}

/// Selective recomputation that just fits. It is taken to lie on the line between the two, which
/// overstates its time.
Appraisal Fitter::between(const Appraisal &none, const Appraisal &full) const {
  const double share =
      std::max(shareOf(appraiser.deviceExcess(none), none.deviceBytes - full.deviceBytes),
               shareOf(appraiser.hostExcess(none), none.hostBytes - full.hostBytes));
  const auto saved = [&](int64_t Appraisal::*bytes) {
    return static_cast<int64_t>(std::ceil(share * static_cast<double>(none.*bytes - full.*bytes)));
  };
  const int64_t device = saved(&Appraisal::deviceBytes), host = saved(&Appraisal::hostBytes);
  return {space.recomputing(none.strategy, Selective, std::max(device, host)),
          none.deviceBytes - device, none.hostBytes - host,
          std::lerp(none.seconds, full.seconds, share)};
}

Appraisal Fitter::recomputeToFit(const Strategy &strategy) {
  if (!space.choosesRecomputation())
    return appraiser.appraise(strategy);
  std::optional<Appraisal> best;
  const auto weigh = [&](const Appraisal &candidate) {
    if (!best || isBetter(candidate, *best))
      best = candidate;
    return candidate;
  };
  // Redoing an activation can be quicker than waiting for it to cross the link.
  const bool parks = strategy.offload.activations;
  const Appraisal none = weigh(appraiser.appraise(space.recomputing(strategy, None)));
  if (appraiser.fits(none) && !parks)
    return none;
  const Appraisal full = appraiser.appraise(space.recomputing(strategy, Full));
  if (!appraiser.fits(none) && appraiser.fits(full))
    weigh(between(none, full));
  if (const int64_t parked = none.hostBytes - full.hostBytes;
      parks && parked > 0 && appraiser.fits(full) && full.seconds < none.seconds)
    weigh(appraiser.appraise(space.recomputing(strategy, Selective, parked / 2)));
  weigh(full);
  return *best;
}

Appraisal Fitter::shrinkBatch(Strategy strategy,
                              llvm::function_ref<Appraisal(const Strategy &)> judge) {
  const Appraisal state = appraiser.appraiseState(strategy);
  while (true) {
    const Appraisal now = judge(strategy);
    // Scratch shrinks at most in proportion, so this skips no size that would fit.
    const double kept =
        1 - std::max(shareOf(appraiser.deviceExcess(now), now.deviceBytes - state.deviceBytes),
                     shareOf(appraiser.hostExcess(now), now.hostBytes - state.hostBytes));
    const int64_t wanted = std::llround(std::ceil(kept * static_cast<double>(strategy.microBatch)));
    const Strategy smaller =
        space.withMicroBatch(strategy, std::min(wanted, strategy.microBatch - 1), -1);
    if (appraiser.fits(now) || std::exchange(strategy, smaller) == smaller)
      return now;
  }
}

Appraisal Fitter::fit(const Strategy &family) {
  const Strategy start = startOf(family);
  std::optional<Appraisal> best;
  if (!appraiser.fits(appraiser.appraise(start))) {
    consider(appraiser.appraise(space.leanest(family)), best);
    if (!appraiser.fits(*best))
      return *best;
  }
  consider(shrinkBatch(start, [&](const Strategy &each) { return appraiser.appraise(each); }),
           best);
  Appraisal next = shrinkBatch(start, [&](const Strategy &each) { return recomputeToFit(each); });
  constexpr int64_t factor = 4;
  while (!appraiser.fits(next)) {
    const Strategy smaller = space.withChunk(next.strategy, next.strategy.lossChunk / factor);
    if (smaller == next.strategy)
      break;
    next = recomputeToFit(smaller);
  }
  consider(next, best);
  return *best;
}

Appraisal Fitter::tile(Appraisal closest) {
  const int64_t scratch =
      closest.deviceBytes - appraiser.appraiseState(closest.strategy).deviceBytes;
  for (const int64_t share : {8, 64}) {
    if (!space.choosesTiles() || appraiser.deviceExcess(closest) <= 0 || scratch < share)
      break;
    Strategy tiled = closest.strategy;
    tiled.tileBytes = static_cast<int64_t>(std::bit_floor<uint64_t>(scratch / share));
    if (const Appraisal next = appraiser.appraise(tiled); isBetter(next, closest))
      closest = next;
  }
  return closest;
}

Appraisal Fitter::improve(const Appraisal &from) {
  std::optional<Appraisal> best;
  consider(recomputeToFit(from.strategy), best);
  consider(from, best);
  Strategy at;
  do {
    at = best->strategy;
    std::vector<Strategy> near{space.withChunk(at, at.lossChunk * 2),
                               space.withChunk(at, at.lossChunk / 2)};
    for (const int64_t micro : {at.microBatch - 1, at.microBatch / 2})
      near.push_back(space.withMicroBatch(at, micro, -1));
    // A chunk that only the micro-batch limits grows with it.
    const bool whole = space.withChunk(at, INT64_MAX) == at;
    for (const int64_t micro : {at.microBatch + 1, at.microBatch * 2})
      near.push_back(space.withChunk(space.withMicroBatch(at, micro, 1),
                                     std::max(at.lossChunk, whole ? startOf(at).lossChunk : 0)));
    for (const Strategy &strategy : near)
      if (strategy != at)
        consider(recomputeToFit(strategy), best);
  } while (best->strategy != at);
  return *best;
}

Appraisal Fitter::keepActivations(const Appraisal &from) {
  if (!space.choosesKeeping() || from.strategy.recompute != None || from.strategy.tileBytes)
    return from;
  Strategy keeping = from.strategy;
  keeping.keepsAll = true;
  std::optional<Appraisal> best = from;
  consider(shrinkBatch(keeping, [&](const Strategy &each) { return appraiser.appraise(each); }),
           best);
  return *best;
}

Lowered Fitter::finish(const Appraisal &candidate) {
  Lowered lowered = appraiser.compile(candidate.strategy);
  // If what was kept does not fit after all, the search's next round keeps less.
  const bool choseToKeep = candidate.strategy.keepsAll && space.choosesKeeping();
  if (!space.choosesRecomputation() || !appraiser.fits(candidate) || choseToKeep)
    return lowered;
  const Appraisal first = lowered.appraisal();
  const int64_t asked = first.strategy.recomputeBytes;
  const int64_t room = -std::max(appraiser.deviceExcess(first), appraiser.hostExcess(first));
  if (room > asked / 16 && room < asked) {
    Lowered less = appraiser.compile(space.recomputing(first.strategy, Selective, asked - room));
    if (isBetter(less.appraisal(), first))
      return less;
  }

  constexpr int64_t mostGrowth = 64;
  const Strategy full = space.recomputing(first.strategy, Full);
  for (int64_t growth = 1; lowered.strategy != full; growth *= 4) {
    const int64_t missing = appraiser.shortfall(lowered.appraisal());
    if (!missing)
      break;
    // What is freed comes in whole tensors, so asking for a little more may change nothing.
    const int64_t bytes = lowered.strategy.recomputeBytes;
    const int64_t more = growth * std::max(missing, bytes / mostGrowth);
    lowered = appraiser.compile(
        growth > mostGrowth ? full : space.recomputing(full, Selective, bytes + more));
  }
  return lowered;
}

} // namespace gptc
