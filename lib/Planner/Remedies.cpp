#include "Remedies.h"

#include "gptc/Planner/Search.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

namespace gptc {
namespace {

using Changes = std::vector<std::string>;

std::optional<StrategyCost> attempt(const Config &requested, const Changes &changes) {
  try {
    Config config = requested.withAssignments(changes);
    const Target target = resolveTarget(config);
    const std::unique_ptr<mlir::MLIRContext> context = makeContext();
    return searchAnyFit(Lowering(*context, config, target));
  } catch (const InputError &) {
    return std::nullopt; // The ranks cannot share the batch, for example.
  }
}

std::string asOptions(const Changes &changes) { return "--set " + join(changes, " --set "); }

/// Rounded up, in a form that `--set` takes.
std::string asSize(int64_t bytes) {
  constexpr int64_t minUnits = 8;
  for (const auto &[unit, size] : {std::pair{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}})
    if (bytes >= minUnits * size)
      return strFormat("{}{}", ceilDiv(bytes, size), unit);
  return std::to_string(bytes);
}

/// The `--set` options for each fixed choice that makes the run fit when it alone is set to `auto`.
/// If there is no such choice, tries setting all of them to `auto`.
std::vector<std::string> freeChoices(const Config &requested) {
  std::vector<std::string> found;
  Changes all;
  for (const KeyName key : strategyKeys) {
    if (requested.is(key, "auto"))
      continue;
    Changes one{all.emplace_back(setTo(key, "auto"))};
    if (key == keys::memory::recompute && !requested.is(keys::memory::recomputeBytes, "auto"))
      one.push_back(setTo(keys::memory::recomputeBytes, "auto"));
    if (attempt(requested, one))
      found.push_back(asOptions(one));
  }
  if (found.empty() && all.size() > 1 && attempt(requested, all))
    found.push_back(asOptions(all));
  return found;
}

} // namespace

std::vector<std::string> findRemedies(const Config &requested, const Plan &closest) {
  std::vector<std::string> remedies = freeChoices(requested);
  if (closest.target.backend() == Backend::Cuda) {
    Changes changes{setTo(keys::memory::hostBudget, "1024TiB")};
    if (!closest.hostShortfall() && !requested.is(keys::memory::offload, "auto"))
      changes.push_back(setTo(keys::memory::offload, "auto"));
    if (const auto found = attempt(requested, changes);
        found && found->hostBytes > closest.target.hostBudget.value_or(0)) {
      changes.front() = setTo(keys::memory::hostBudget, asSize(found->hostBytes));
      remedies.push_back(asOptions(changes));
    }
  }
  if (requested.has(keys::memory::budget) && !closest.hostShortfall()) {
    Config unbounded = requested;
    unbounded.unset(keys::memory::budget);
    const int64_t needed = closest.manifest.memory.total();
    if (needed <= resolveTarget(unbounded).withMesh(closest.strategy.mesh).budget.value_or(needed))
      remedies.push_back(asOptions({setTo(keys::memory::budget, asSize(needed))}));
  }

  // Suggest more devices only if they add memory: ranks that use this machine's RAM only share it.
  constexpr int64_t maxDevices = 1 << 16;
  if (closest.target.kind == TargetKind::Cuda || requested.has(keys::target::device) ||
      requested.has(keys::memory::budget)) {
    for (int64_t devices = 2 * requested[keys::target::devices]; devices <= maxDevices;
         devices *= 2) {
      if (const Changes more{setTo(keys::target::devices, devices)}; attempt(requested, more)) {
        remedies.push_back(asOptions(more));
        break;
      }
    }
  }
  constexpr int64_t maxHalvings = 4;
  const int64_t sequence = requested[keys::train::seqLen];
  for (int64_t halvings = 1; halvings <= maxHalvings && sequence >> halvings; ++halvings) {
    if (const Changes less{setTo(keys::train::seqLen, sequence >> halvings)};
        attempt(requested, less)) {
      remedies.push_back(asOptions(less));
      break;
    }
  }
  return remedies;
}

} // namespace gptc
