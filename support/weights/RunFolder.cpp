#include "support/weights/RunFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ConfigLayers.h"
#include "support/system/Files.h"
#include "support/tensors/Safetensors.h"

#include <fnmatch.h>

#include <algorithm>
#include <sstream>

namespace gptc {

namespace fs = std::filesystem;

bool isRunFile(const std::string &name) {
  return name.starts_with("events.out.tfevents.") ||
         std::ranges::any_of(runFiles::all, [&](const fs::path &own) {
           const std::string numbered = strFormat("{}.[0-9]*{}", own.stem(), own.extension());
           return name == own || ::fnmatch(numbered.c_str(), name.c_str(), 0) == 0;
         });
}

Config loadRunConfig(const fs::path &folder) {
  const fs::path file = folder / runFiles::config;
  return Config::fromJson(readResolvedConfiguration(file), file);
}

std::optional<int64_t> finishedStep(const fs::path &run) {
  try {
    TensorMetadata metadata = SafetensorsReader(run / runFiles::weights).metadata();
    if (int64_t step = 0; std::istringstream(metadata[finishedStepKey]) >> step)
      return step;
    return std::nullopt;
  } catch (const InputError &) {
    return std::nullopt;
  }
}

void describeRun(const fs::path &folder, const Config &config,
                 const std::optional<Tokenizer> &tokenizer) {
  writeFileAtomically(folder / runFiles::config, config.toJson());
  if (tokenizer)
    tokenizer->save(folder);
}

} // namespace gptc
