#include "support/RunFolder.h"

#include "support/ConfigLayers.h"
#include "support/Files.h"

namespace gptc {

namespace fs = std::filesystem;

Config loadRunConfig(const fs::path &folder) {
  const fs::path file = folder / runFiles::config;
  return Config::fromJson(readConfiguration(file), file);
}

void describeRun(const fs::path &folder, const Config &config,
                 const std::optional<Tokenizer> &tokenizer) {
  writeFileAtomically(folder / runFiles::config, config.toJson());
  if (tokenizer)
    tokenizer->save(folder);
  if (config.has("model.from"))
    copyGenerationConfig(config.text("model.from"), folder);
}

void copyGenerationConfig(const fs::path &from, const fs::path &to) {
  if (isPresent(from / runFiles::generation))
    writeFileAtomically(to / runFiles::generation, MappedFile(from / runFiles::generation).bytes());
}

} // namespace gptc
