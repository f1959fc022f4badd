// A passed check is recorded as a file in the cache's `checks` folder, named by a hash of the
// setup.
#include "FirstRunCheck.h"

#include "Check.h"
#include "Shrink.h"
#include "gptc/Planner/LocalGpu.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Toolchain/Installation.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelKeys.h"
#include "support/contract/KernelShapes.h"
#include "support/system/CacheFolder.h"
#include "support/system/FileHash.h"
#include "support/system/Files.h"
#include "support/system/Launcher.h"

#include <iostream>
#include <sstream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

constexpr TypedKey<bool> kernelFlags[] = {keys::train::tf32,         keys::train::deterministic,
                                          keys::cuda::cudnn,         keys::cuda::cutlass,
                                          keys::compiler::epilogues, keys::cuda::graphs};

/// Describes the GPU, the driver, gptc's version, and the settings that decide which kernels and
/// libraries the small model uses.
std::string describeSetup(const Config &small) {
  const LocalGpu &gpu = *findLocalGpu();
  const int64_t headSize = small.has(keys::model::graph) ? 0 : small.headSize();
  std::vector<std::string> facts{small.has(keys::model::graph) ? "a graph"
                                                               : small[keys::model::modelType],
                                 small[keys::train::precision], strFormat("heads of {}", headSize),
                                 small[keys::optimizer::kind]};
  const auto note = [&](bool holds, std::string_view fact) {
    if (holds)
      facts.emplace_back(fact);
  };
  note(small[keys::model::vocabSize] > cudaShortRowColumns, "long rows");
  note(small[keys::target::devices] > 1, "several GPUs");
  for (const TypedKey<int64_t> key : {keys::parallel::tensor, keys::parallel::context,
                                      keys::parallel::expert, keys::parallel::pipeline})
    note(small[key] > 1, key);
  for (const KeyName key : KeyNames{keys::model::numLocalExperts, keys::model::quantize})
    note(small.has(key), key);
  for (const TypedKey<bool> key : kernelFlags)
    note(small[key], key);
  return labelled("GPU", strFormat("{}, sm_{}", gpu.info.product, gpu.info.sm)) +
         labelled("driver", gpu.driver) + labelled("gptc", build::version) +
         labelled("checked", join(facts, ", "));
}

/// Two builds of one version may differ, so the key includes a stamp of gptc's executable.
fs::path recordFile(const Config &small, const char *extension) {
  const std::string key = describeSetup(small) + installation::stampOf(installation::command());
  return cacheFolder("checks") / (hashOf(key) + extension);
}

/// Substitutes a small family for a custom graph. A graph cannot be shrunk, and at full size it
/// could take hours on the unoptimized CPU path.
Config familyInPlaceOfGraph(const Config &graph) {
  std::vector<std::string> settings{setTo(keys::model::modelType, typicalFamily),
                                    setTo(keys::model::hiddenSize, 128),
                                    setTo(keys::model::numAttentionHeads, 2),
                                    setTo(keys::model::vocabSize, graph[keys::model::vocabSize]),
                                    setTo(keys::train::seqLen, 208),
                                    setTo(keys::train::globalBatch, 4),
                                    setTo(keys::target::kind, "cuda"),
                                    setTo(keys::parallel::tensor, 1),
                                    setTo(keys::optimizer::kind, graph[keys::optimizer::kind]),
                                    setTo(keys::train::precision, graph[keys::train::precision])};
  for (const TypedKey<bool> key : kernelFlags)
    settings.push_back(setTo(key, graph[key]));
  return Config::fromAssignments(settings, "the first run's check");
}

Config smallModelFor(const Config &config, bool launched) {
  if (config.has(keys::model::graph))
    return shrink(familyInPlaceOfGraph(config));
  // A launcher's rank may see only its own GPU.
  return shrink(launched ? config.withAssignments(assignmentsFor({})) : config);
}

} // namespace

void rememberCheckedGpu(const Config &small) {
  writeFileAtomically(recordFile(small, ".passed"), describeSetup(small));
}

void requireCheckedGpu(const Config &config) {
  if (!config.is(keys::target::kind, "cuda") || !config[keys::cuda::check] || !findLocalGpu())
    return;
  const Config small = smallModelFor(config, findLauncher().has_value());
  if (isPresent(recordFile(small, ".passed")))
    return;
  const CacheLock lock(recordFile(small, ".lock"));
  if (isPresent(recordFile(small, ".passed")))
    return;

  std::cerr << "this is gptc's first run of such a model on this GPU and driver, so a small copy "
               "is checked "
               "against the CPU...\n";
  const HiddenLauncher hidden;
  std::ostringstream report;
  std::string problem = "its results differ from the CPU's";
  try {
    if (checkAgainstCpu(small, report)) {
      std::cerr << "the GPU agrees with the CPU\n";
      return rememberCheckedGpu(small);
    }
  } catch (const RunError &error) {
    problem = "the small model did not train";
    report << error.what() << "\n";
  }
  const fs::path file = recordFile(small, ".txt");
  writeFileAtomically(file,
                      strFormat("{}\n{}\n{}", describeSetup(small), report.str(), small.toJson()));
  std::cerr << report.str();
  throw RunError(
      strFormat("this GPU failed its first check, so nothing was trained: {}. Please report it: "
                "open an issue in gptc's repository, and attach {}, which describes the GPU, the "
                "driver and the small model. To train all the same, add --set {}",
                problem, file, setTo(keys::cuda::check, false)));
}

} // namespace gptc
