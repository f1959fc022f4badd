// Chooses the tokenizer.
#include "support/data/Vocabulary.h"

#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// What the files of all three sets say about their tokens.
struct Survey {
  std::vector<fs::path> texts, tokenSources;
  std::optional<Tokenizer> tokenizer;
  int64_t size = 0;

  explicit Survey(const Config &config) {
    for (const char *key : {"data.train", "data.validation", "data.test"})
      for (const DataSource &source : config.sources(key))
        add(source.path, DataFiles::find(source.path));
  }

  void add(const fs::path &source, const DataFiles &files) {
    if (files.format == DataFormat::Text)
      return void(texts.insert(texts.end(), files.paths.begin(), files.paths.end()));
    tokenSources.push_back(source);
    if (const std::optional<StatedVocabulary> stated = vocabularyBeside(files)) {
      size = std::max(size, stated->size);
      if (!tokenizer) // Opening the files checks the others against it.
        tokenizer = stated->tokenizer;
    }
  }
};

std::optional<Tokenizer> modelsTokenizer(const Config &config, bool needed) {
  std::error_code error;
  if (!config.has("model.from") || !fs::is_directory(config.text("model.from"), error))
    return std::nullopt;
  try {
    return Tokenizer::findIn(config.text("model.from"));
  } catch (const InputError &) {
    if (needed)
      throw;
    return std::nullopt;
  }
}

std::optional<Tokenizer> choose(const Config &config, const Survey &survey,
                                const std::optional<Tokenizer> &saved) {
  const bool onlyChar = config.is("data.tokenizer", "char");
  if (config.is("data.tokenizer", "byte"))
    return Tokenizer::bytes();
  if (config.has("data.tokenizer") && !onlyChar)
    return Tokenizer::load(config.text("data.tokenizer"));
  for (const std::optional<Tokenizer> &found :
       {modelsTokenizer(config, !onlyChar && !survey.texts.empty()), survey.tokenizer, saved})
    if (found && (!onlyChar || found->kind() == std::string_view("char")))
      return found;
  if (survey.texts.empty())
    return std::nullopt;
  if (!survey.tokenSources.empty())
    throw InputError(concat(survey.texts[0], " is a text, but ", survey.tokenSources[0],
                            " holds tokens whose alphabet is unknown; set 'data.tokenizer' to the",
                            " tokenizer that made them"));
  return charactersOf(survey.texts, textOptions(config));
}

std::optional<StatedVocabulary> vocabularyOf(const fs::path &file, DataFormat format) {
  const fs::path meta = file.parent_path() / "meta.pkl";
  if (std::error_code error; format == DataFormat::NanoGpt && fs::exists(meta, error))
    return readNanoGptMeta(meta);
  if (format == DataFormat::Llmc)
    if (const std::optional<Tokenizer> tokenizer = Tokenizer::findBeside(file))
      return StatedVocabulary{concat("the alphabet of ", file), tokenizer->size(), tokenizer};
  return std::nullopt;
}

} // namespace

TextOptions textOptions(const Config &config) {
  TextOptions options{config.text("data.field"), {}};
  if (config.has("data.append_eos"))
    options.appendEos = config.flag("data.append_eos");
  return options;
}

std::optional<StatedVocabulary> vocabularyBeside(const DataFiles &files) {
  const auto identity = [](const StatedVocabulary &stated) {
    return std::pair(stated.size, stated.tokenizer ? stated.tokenizer->fingerprint() : 0);
  };
  std::optional<StatedVocabulary> first;
  std::set<fs::path> folders;
  for (const fs::path &file : files.paths) {
    if (files.format == DataFormat::NanoGpt && !folders.insert(file.parent_path()).second)
      continue;
    const std::optional<StatedVocabulary> stated = vocabularyOf(file, files.format);
    if (first && stated && identity(*first) != identity(*stated))
      throw InputError(concat(first->origin, " and ", stated->origin, " give the ids different",
                              " meanings; prepare all the data with one tokenizer"));
    if (!first)
      first = stated;
  }
  return first;
}

std::optional<Tokenizer> chooseTokenizer(const Config &config,
                                         const std::optional<Tokenizer> &saved) {
  return choose(config, Survey(config), saved);
}

void resolveVocabulary(Config &config, const std::optional<Tokenizer> &saved) {
  if (config.has("model.vocab_size"))
    return;
  const Survey survey(config);
  const std::optional<Tokenizer> tokenizer = choose(config, survey, saved);
  if (const int64_t size = std::max(survey.size, tokenizer ? tokenizer->size() : 0))
    return config.set("model.vocab_size", size);
  if (!survey.tokenSources.empty())
    throw InputError(concat(survey.tokenSources[0], ": a token file does not say how large its",
                            " vocabulary is; set 'model.vocab_size' or 'data.tokenizer'"));
  throw InputError("the vocabulary's size is unknown; set 'model.vocab_size', or give a text as"
                   " 'data.train'");
}

} // namespace gptc
