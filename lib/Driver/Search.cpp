// A family is a tensor size, a ZeRO stage and a set of offloads. Families are taken simplest first,
// and one is skipped if its state alone does not fit, or if it could not win even with unlimited
// memory. Within a family the micro-batch, the loss chunk and the tiles shrink until it fits, once
// with recomputation and once without. The best are then improved a step at a time, and only the
// winner is compiled in full.
#include "Search.h"

#include "Appraiser.h"
#include "Parallelism.h"

#include <bit>
#include <cmath>

namespace gptc {
namespace {

using enum Strategy::Recompute;

constexpr int64_t mebibyte = int64_t{1} << 20;
constexpr int64_t smallestChunk = 64;
/// What a later candidate must save, so that the model's noise does not buy complexity or memory.
constexpr double worthwhile = 0.01;

/// Where the search starts. The cost model leads it on from there.
struct Start {
  int64_t tokens;     ///< In a micro-batch. More would hardly make the GEMMs faster.
  int64_t chunkBytes; ///< Of logits. A chunk reads and writes all of dW, so small ones are slow.
};
constexpr Start cpuStart{4096, 128 * mebibyte}, cudaStart{65536, 2048 * mebibyte};

bool includes(Offloads all, Offloads part) {
  return all.optimizer >= part.optimizer && all.parameters >= part.parameters &&
         all.activations >= part.activations;
}

void sortByTime(std::vector<Appraisal> &all) {
  std::ranges::sort(all, {},
                    [](const Appraisal &each) { return std::tie(each.seconds, each.strategy); });
}

class Search {
public:
  explicit Search(const Lowering &lowering)
      : lowering(lowering), config(lowering.config), target(lowering.target), appraiser(lowering),
        sequence(config.integer("train.seq_len")), trains(config.flag("compiler.backward")) {}

  Found fastest() {
    // A full compilation can prove an extrapolation wrong. The next round then knows better.
    constexpr int rounds = 4;
    for (int round = 1;; ++round) {
      const Appraisal best = explore(/*anyWillDo=*/false);
      Lowered lowered = finish(best);
      if (appraiser.fits(lowered.appraisal()) || !appraiser.fits(best) || round == rounds)
        return {std::move(lowered), runnersUpTo(best)};
    }
  }

  std::optional<Appraisal> anyFit() {
    const std::vector<Strategy> all = families();
    if (llvm::none_of(all, [&](const Strategy &family) { return stateFits(family); }))
      return std::nullopt;
    const Appraisal found = explore(/*anyWillDo=*/true);
    if (!appraiser.fits(found))
      return std::nullopt;
    const Appraisal actual = finish(found).appraisal();
    return appraiser.fits(actual) ? std::optional(actual) : std::nullopt;
  }

private:
  bool isOpen(const char *key) const { return config.is(key, "auto"); }
  /// Whether the search decides how much to recompute.
  bool maySelect() const {
    return trains && (isOpen("memory.recompute") || (config.is("memory.recompute", "selective") &&
                                                     isOpen("memory.recompute_bytes")));
  }
  bool stateFits(const Strategy &family) const {
    return appraiser.fits(appraiser.appraiseState(family));
  }
  bool isBetter(const Appraisal &one, const Appraisal &other) const {
    if (appraiser.fits(one) && appraiser.fits(other))
      return one.seconds < (1 - worthwhile) * other.seconds;
    return appraiser.shortfall(one) < appraiser.shortfall(other);
  }

  std::vector<Offloads> offloadChoices() const {
    if (target.backend() == Backend::Cpu)
      return {{}};
    if (!isOpen("memory.offload"))
      return {statedOffloads(config)};
    if (!target.hostBudget || !target.budget)
      return {{}};
    if (!trains)
      return {{}, {.parameters = true}};
    // Weights are needed far more often than the optimizer, so they never go first.
    return {{},
            {.optimizer = true},
            {.activations = true},
            {.optimizer = true, .parameters = true},
            {.optimizer = true, .activations = true},
            {.optimizer = true, .parameters = true, .activations = true}};
  }

  std::vector<int> zeroChoices(const Mesh &mesh, Offloads offload) const {
    if (!isOpen("parallel.zero"))
      return {static_cast<int>(config.integer("parallel.zero"))};
    if (mesh.data > 1)
      return {0, 1, 2, 3};
    // With nothing to shard, the stage still says where the gradients are.
    return offload.optimizer ? std::vector{0, 2} : std::vector{0};
  }

  std::vector<Strategy> families() const {
    Strategy family;
    if (!isOpen("memory.tile_size") && !config.is("memory.tile_size", "off"))
      family.tileBytes = config.integer("memory.tile_size");
    family.recompute = config.is("memory.recompute", "full")        ? Full
                       : config.is("memory.recompute", "selective") ? Selective
                                                                    : None;
    if (!isOpen("memory.recompute_bytes"))
      family.recomputeBytes = config.integer("memory.recompute_bytes");
    std::vector<Strategy> all;
    for (const Offloads offload : offloadChoices()) {
      for (const Mesh &mesh : possibleMeshes(config)) {
        for (const int zero : zeroChoices(mesh, offload)) {
          family.tensor = mesh.tensor;
          family.zero = zero;
          family.offload = offload;
          all.push_back(family);
        }
      }
    }
    return all;
  }

  /// The nearest micro-batch that is possible, from `wanted` on in the direction `step`; or 0.
  int64_t findMicroBatch(const Strategy &strategy, int64_t wanted, int64_t step) const {
    const int64_t share =
        config.integer("train.global_batch") / target.withTensor(strategy.tensor).mesh.data;
    if (step < 0)
      wanted = std::min(wanted, share);
    for (; wanted >= 1 && wanted <= share; wanted += step)
      if (share % wanted == 0)
        return wanted;
    return 0;
  }

  Strategy resized(Strategy strategy, int64_t microBatch, int64_t chunk) const {
    strategy.microBatch = microBatch;
    if (!isOpen("memory.loss_chunk"))
      chunk = config.is("memory.loss_chunk", "off") ? 0 : config.integer("memory.loss_chunk");
    strategy.lossChunk = std::min(chunk, microBatch * sequence);
    return strategy;
  }

  /// `family` at the sizes that would suit it if memory were no object, but for its loss chunk,
  /// which takes at most a quarter of what the state leaves.
  Strategy startOf(const Strategy &family) const {
    const Start &start = target.backend() == Backend::Cpu ? cpuStart : cudaStart;
    const int64_t room = -appraiser.deviceExcess(appraiser.appraiseState(family));
    const int64_t tokens =
        std::min(start.chunkBytes, room / 4) / lowering.logitBytesPerToken(family.tensor);
    return resized(family,
                   isOpen("train.micro_batch")
                       ? findMicroBatch(family, std::max<int64_t>(1, start.tokens / sequence), -1)
                       : config.integer("train.micro_batch"),
                   static_cast<int64_t>(std::bit_floor<uint64_t>(std::max(tokens, smallestChunk))));
  }

  Strategy recomputing(Strategy strategy, Strategy::Recompute mode, int64_t bytes = 0) const {
    if (!isOpen("memory.recompute") && mode != Selective) {
      bytes = mode == Full ? int64_t{1} << 62 : 0;
      mode = Selective;
    }
    strategy.recompute = mode;
    strategy.recomputeBytes = bytes;
    return strategy;
  }

  /// With as little recomputation as makes it fit. Selective recomputation is taken to lie on the
  /// line between none and full, which overstates its time.
  Appraisal recomputeToFit(const Strategy &strategy) {
    if (!maySelect())
      return appraiser.appraise(strategy);
    const Appraisal none = appraiser.appraise(recomputing(strategy, None));
    if (appraiser.fits(none))
      return none;
    const Appraisal full = appraiser.appraise(recomputing(strategy, Full));
    if (!appraiser.fits(full))
      return isBetter(full, none) ? full : none;
    const auto shareOf = [](int64_t excess, int64_t freed) {
      return excess > 0 ? static_cast<double>(excess) / static_cast<double>(freed) : 0;
    };
    const double share =
        std::max(shareOf(appraiser.deviceExcess(none), none.deviceBytes - full.deviceBytes),
                 shareOf(appraiser.hostExcess(none), none.hostBytes - full.hostBytes));
    const auto between = [&](int64_t Appraisal::*bytes) {
      const double saved = share * static_cast<double>(none.*bytes - full.*bytes);
      return std::clamp(none.*bytes - static_cast<int64_t>(std::ceil(saved)),
                        std::min(none.*bytes, full.*bytes), std::max(none.*bytes, full.*bytes));
    };
    const int64_t device = between(&Appraisal::deviceBytes), host = between(&Appraisal::hostBytes);
    const Appraisal selective{
        recomputing(strategy, Selective,
                    std::max(none.deviceBytes - device, none.hostBytes - host)),
        device, host, std::lerp(none.seconds, full.seconds, share)};
    return appraiser.fits(selective) ? selective : full;
  }

  /// Shrinks the micro-batch until it fits or can shrink no more.
  Appraisal shrinkBatch(Strategy strategy, llvm::function_ref<Appraisal(const Strategy &)> judge) {
    const Appraisal state = appraiser.appraiseState(strategy);
    Appraisal now = judge(strategy);
    while (!appraiser.fits(now) && isOpen("train.micro_batch") && strategy.microBatch > 1) {
      // Scratch shrinks at most in proportion, so this skips no size that would fit.
      const auto kept = [](int64_t excess, int64_t scratch) {
        return excess > 0 ? 1 - static_cast<double>(excess) /
                                    static_cast<double>(std::max(scratch, excess))
                          : 1;
      };
      const double share =
          std::min(kept(appraiser.deviceExcess(now), now.deviceBytes - state.deviceBytes),
                   kept(appraiser.hostExcess(now), now.hostBytes - state.hostBytes));
      const int64_t wanted =
          std::llround(std::ceil(share * static_cast<double>(strategy.microBatch)));
      strategy = resized(
          strategy,
          findMicroBatch(strategy, std::clamp<int64_t>(wanted, 1, strategy.microBatch - 1), -1),
          strategy.lossChunk);
      now = judge(strategy);
    }
    return now;
  }

  /// The last resorts: smaller chunks, then ever smaller tiles, for as long as either helps.
  Appraisal shrinkPieces(Appraisal now) {
    constexpr int64_t factor = 4, mostChunks = 256;
    const auto attempt = [&](const Strategy &strategy) {
      const Appraisal next = recomputeToFit(strategy);
      const bool helps = isBetter(next, now);
      if (helps)
        now = next;
      return helps;
    };
    const auto shrinkChunk = [&] {
      const int64_t least =
          std::max(smallestChunk, now.strategy.microBatch * sequence / mostChunks);
      while (!appraiser.fits(now) && isOpen("memory.loss_chunk") &&
             now.strategy.lossChunk > least &&
             attempt(resized(now.strategy, now.strategy.microBatch,
                             std::max(least, now.strategy.lossChunk / factor)))) {
      }
    };
    shrinkChunk();
    const int64_t scratch = now.deviceBytes - appraiser.appraiseState(now.strategy).deviceBytes;
    // A tile redoes forward work.
    if (!isOpen("memory.tile_size") || config.is("memory.recompute", "none") ||
        appraiser.deviceExcess(now) >= scratch)
      return now;
    for (const int64_t share : {8, 32, 128}) {
      Strategy tiled = now.strategy;
      tiled.tileBytes = static_cast<int64_t>(std::bit_floor<uint64_t>(scratch / share));
      if (!appraiser.fits(now) && attempt(tiled))
        shrinkChunk();
    }
    return now;
  }

  void note(const Appraisal &candidate, std::optional<Appraisal> &best) {
    if (appraiser.fits(candidate))
      fitting.push_back(candidate);
    if (!best || isBetter(candidate, *best))
      best = candidate;
  }

  Appraisal fit(const Strategy &family) {
    const Strategy start = startOf(family);
    std::optional<Appraisal> best;
    note(shrinkBatch(start, [&](const Strategy &each) { return appraiser.appraise(each); }), best);
    if (maySelect() && (!appraiser.fits(*best) || best->strategy != start))
      note(shrinkBatch(start, [&](const Strategy &each) { return recomputeToFit(each); }), best);
    if (!appraiser.fits(*best))
      note(shrinkPieces(*best), best);
    return *best;
  }

  Appraisal improve(const Appraisal &from) {
    std::optional<Appraisal> best = from;
    for (Strategy at; std::exchange(at, best->strategy) != best->strategy;) {
      const int64_t micro = at.microBatch, chunk = at.lossChunk;
      // A chunk that only the micro-batch limits grows with it.
      const int64_t wanted =
          chunk == micro * sequence ? std::max(chunk, startOf(at).lossChunk) : chunk;
      std::vector<Strategy> near;
      if (isOpen("train.micro_batch"))
        for (const int64_t other :
             {findMicroBatch(at, micro - 1, -1), findMicroBatch(at, micro / 2, -1),
              findMicroBatch(at, micro + 1, 1), findMicroBatch(at, micro * 2, 1)})
          if (other)
            near.push_back(resized(at, other, wanted));
      near.push_back(resized(at, micro, chunk * 2));
      if (chunk >= 2 * smallestChunk)
        near.push_back(resized(at, micro, chunk / 2));
      for (const Strategy &strategy : near)
        if (strategy != at)
          note(recomputeToFit(strategy), best);
    }
    return *best;
  }

  Appraisal explore(bool anyWillDo) {
    fitting.clear();
    const std::vector<Strategy> all = families();
    std::optional<Appraisal> best;
    std::vector<Appraisal> unlimited, winners;
    for (const Strategy &family : all) {
      const bool found = best && appraiser.fits(*best);
      if (found && anyWillDo)
        return *best;
      const auto cannotWin = [&](const Appraisal &bound) {
        return found && bound.seconds >= (1 - worthwhile) * best->seconds;
      };
      // Offloading more is never faster, and tensor ranks on different machines never are.
      if (!stateFits(family) || (found && family.tensor > target.hardware.ranksPerMachine) ||
          llvm::any_of(unlimited, [&](const Appraisal &other) {
            return other.strategy.tensor == family.tensor && other.strategy.zero <= family.zero &&
                   (other.strategy.zero == family.zero ||
                    target.withTensor(family.tensor).mesh.data == 1) &&
                   includes(family.offload, other.strategy.offload) && cannotWin(other);
          }))
        continue;
      const Appraisal bound = unlimited.emplace_back(appraiser.appraise(startOf(family)));
      if (cannotWin(bound))
        note(bound, best);
      else
        note(winners.emplace_back(fit(family)), best);
    }
    if (!best)
      best = fit(*std::ranges::min_element(all, {}, [&](const Strategy &family) {
        return appraiser.shortfall(appraiser.appraiseState(family));
      }));
    if (anyWillDo || !appraiser.fits(*best))
      return *best;

    constexpr double withinReach = 1.1;
    constexpr size_t mostImproved = 3;
    std::erase_if(winners, [&](const Appraisal &each) {
      return !appraiser.fits(each) || each.seconds > withinReach * best->seconds;
    });
    sortByTime(winners);
    for (const Appraisal &winner : llvm::ArrayRef(winners).take_front(mostImproved))
      note(improve(winner), best);
    return *best;
  }

  /// Compiles in full, and then recomputes less or more if the appraisal was off.
  Lowered finish(const Appraisal &candidate) {
    Lowered lowered = appraiser.compile(candidate.strategy);
    if (const int64_t bytes = lowered.strategy.recomputeBytes,
        room = -std::max(appraiser.deviceExcess(lowered.appraisal()),
                         appraiser.hostExcess(lowered.appraisal()));
        maySelect() && candidate.strategy.recompute == Selective && room > bytes / 16 &&
        room < bytes)
      lowered = appraiser.compile(recomputing(lowered.strategy, Selective, bytes - room));
    constexpr int64_t mostGrowth = 64;
    for (int64_t growth = 1; maySelect() && appraiser.fits(candidate); growth *= 4) {
      const int64_t missing = appraiser.shortfall(lowered.appraisal());
      const Strategy full = recomputing(lowered.strategy, Full);
      if (!missing || lowered.strategy == full)
        break;
      // What is freed comes in whole tensors, so asking for a little more may change nothing.
      const int64_t bytes = lowered.strategy.recomputeBytes;
      lowered = appraiser.compile(
          growth > mostGrowth
              ? full
              : recomputing(full, Selective,
                            bytes + growth * std::max(missing, bytes / mostGrowth)));
    }
    return lowered;
  }

  /// The best of each other family first, since those tell a reader more than near neighbours do.
  std::vector<Appraisal> runnersUpTo(const Appraisal &best) {
    constexpr size_t shown = 5;
    sortByTime(fitting);
    std::vector<Appraisal> chosen{best};
    for (const bool byFamily : {true, false}) {
      for (const Appraisal &candidate : fitting) {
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

  const Lowering &lowering;
  const Config &config;
  const Target &target;
  Appraiser appraiser;
  const int64_t sequence;
  const bool trains;
  std::vector<Appraisal> fitting;
};

} // namespace

Found searchFastest(const Lowering &lowering) { return Search(lowering).fastest(); }

std::optional<Appraisal> searchAnyFit(const Lowering &lowering) {
  return Search(lowering).anyFit();
}

} // namespace gptc
