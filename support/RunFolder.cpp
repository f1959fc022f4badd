#include "support/RunFolder.h"

#include "support/ConfigLayers.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Safetensors.h"

#include <sstream>

namespace gptc {

namespace fs = std::filesystem;

Config loadRunConfig(const fs::path &folder) {
  const fs::path file = folder / runFiles::config;
  return Config::fromJson(readConfiguration(file), file);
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

void copyGenerationConfig(const fs::path &from, const fs::path &to) {
  if (isPresent(from / runFiles::generation))
    writeFileAtomically(to / runFiles::generation, MappedFile(from / runFiles::generation).bytes());
}

} // namespace gptc
