// The cache is one folder of files named by hashes. HASH.json maps a configuration that may have
// `auto` values to its settled form, and HASH is the executable for a settled configuration. Files
// are published by renaming, so any number of processes can share the folder, and any file may be
// deleted.
#include "Cache.h"

#include "gptc/Planner/Plan.h"
#include "gptc/Toolchain/Toolchain.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/CacheFolder.h"
#include "support/system/FileHash.h"
#include "support/system/Files.h"

#include <chrono>
#include <iostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Copies the choices that `file` records into `config`. A damaged file is only a miss.
bool recallChoices(const fs::path &file, Config &config) {
  try {
    std::vector<std::string> choices;
    for (const Config::Difference &difference :
         config.differences(Config::fromJson(readFile(file))))
      if (llvm::is_contained(strategyKeys, difference.key))
        choices.push_back(strFormat("{}={}", difference.key, difference.there));
    config = config.withAssignments(choices);
    return true;
  } catch (const InputError &) {
    return false;
  }
}

/// Whether the executable exists and its seal is intact. Also marks it as recently used.
bool isWhole(const fs::path &executable) {
  touchCacheEntry(executable);
  const std::optional<Seal> seal = isPresent(executable) ? Seal::of(executable) : std::nullopt;
  return seal && seal->intact;
}

} // namespace

fs::path findOrBuild(Config &config, const Target &target) {
  const Toolchain toolchain(target.forBuild(), config[keys::debug::sanitize]);
  const fs::path folder = cacheFolder();
  const std::string identity = toolchain.identity();
  const auto executableFor = [&](const Config &settled) {
    return folder / hashOf(strFormat("{}{}{}", identity, settled.compileTimeJson(), target.sm));
  };
  const fs::path choices =
      folder / (hashOf(strFormat("{}{}{} {}", identity, config.compileTimeJson(),
                                 target.budget.value_or(0), target.hostBudget.value_or(0))) +
                ".json");
  const auto recall = [&] {
    Config settled = config;
    if (!recallChoices(choices, settled) || !isWhole(executableFor(settled)))
      return false;
    config = settled;
    touchCacheEntry(choices);
    return true;
  };
  if (recall())
    return executableFor(config);
  const CacheLock lock(fs::path(choices).replace_extension(".lock"));
  if (recall())
    return executableFor(config);

  const auto start = std::chrono::steady_clock::now();
  const Plan plan(config, target);
  plan.requireFit();
  config = plan.config;
  fs::path executable = executableFor(config);
  if (!isWhole(executable)) {
    std::cerr << "compiling for " << config[keys::target::kind] << "...\n";
    toolchain.build(plan.emit(), Output("the cache's", executable, "executable", true));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cerr << "compiled in " << formatDuration(taken.count()) << "\n";
  }
  writeFileAtomically(choices, config.toJson());
  trimCache(folder, int64_t{2} << 30);
  return executable;
}

} // namespace gptc
