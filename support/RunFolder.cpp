// Reads a run's configuration, and reads and writes its tokenizer.
#include "support/RunFolder.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Settings.h"

namespace gptc {

namespace fs = std::filesystem;

Config loadRunConfig(const fs::path &run) {
  const fs::path file = run / runFiles::config;
  if (std::error_code error; !fs::exists(file, error))
    throw InputError(concat(run, " is not a run's folder: it has no ", runFiles::config,
                            "; name the folder that was given to --out"));
  return Config::fromJson(readFile(file), file);
}

fs::path runWeights(const fs::path &run) {
  if (std::error_code error; !fs::exists(run / runFiles::weights, error))
    throw InputError(concat("the weights are missing: ", run, " has no ", runFiles::weights,
                            ", because that run has not finished; train it to the end"));
  return run / runFiles::weights;
}

std::optional<Tokenizer> loadRunTokenizer(const fs::path &run) {
  const fs::path file = run / runFiles::tokenizer;
  if (std::error_code error; !fs::exists(file, error))
    return std::nullopt;
  Settings settings = parseSettings(readFile(file), file);
  const Value kind = settings["tokenizer.kind"];
  if (kind == Value(std::string("byte")))
    return Tokenizer::bytes();
  const auto *characters = std::get_if<std::string>(&settings["tokenizer.alphabet"]);
  if (kind != Value(std::string("char")) || !characters)
    throw InputError(concat(file, ": expected a byte tokenizer, or a char one with its alphabet"));
  std::set<char32_t> alphabet;
  collectCharacters(*characters, file, alphabet);
  return Tokenizer::characters(alphabet);
}

void saveRunTokenizer(const fs::path &run, const Tokenizer &tokenizer) {
  const std::string kind = tokenizer.kind();
  Settings settings{{"tokenizer.kind", kind}};
  if (kind == "char") {
    std::string alphabet;
    for (int64_t token = 0; token < tokenizer.size(); ++token)
      alphabet += tokenizer.decode(token);
    settings["tokenizer.alphabet"] = alphabet;
  }
  writeFileAtomically(run / runFiles::tokenizer, printSettings(settings));
}

} // namespace gptc
