// Chooses the tokenizer.
#include "support/data/Vocabulary.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/ConversationFile.h"
#include "support/data/Preparation.h"
#include "support/weights/SavedModel.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::optional<VocabularyStamp> stampOf(const fs::path &file) {
  const RandomAccessFile mapped(file);
  return ConversationFile::isOne(mapped.bytes())
             ? VocabularyStamp::parse(ConversationFile(file).note(ConversationFile::stampKey))
             : VocabularyStamp::read(mapped.bytes());
}

/// What the files of all three sets say about their tokens.
struct Survey {
  std::vector<fs::path> texts, tokenSources;
  std::optional<Tokenizer> tokenizer;
  int64_t size = 0;
  bool stamped = false; ///< Whether a token file carries a `VocabularyStamp`.

  explicit Survey(const DataSelection &data) {
    for (const std::vector<DataEntry> &set : data)
      for (const DataEntry &entry : set)
        add(entry.source.path, entry.files);
  }

  void add(const fs::path &source, const DataFiles &files) {
    if (files.format == DataFormat::Text)
      return void(texts.insert(texts.end(), files.paths.begin(), files.paths.end()));
    tokenSources.push_back(source);
    stamped = stamped || (files.format == DataFormat::Llmc && stampOf(files.paths.front()));
    if (const std::optional<StatedVocabulary> stated = vocabularyBeside(files)) {
      size = std::max(size, stated->size);
      if (!tokenizer) // Other files' tokenizers are checked against it when they are opened.
        tokenizer = stated->tokenizer;
    }
  }
};

std::optional<Tokenizer> modelsTokenizer(const Config &config, bool needed) {
  std::error_code error;
  if (!config.has(keys::model::from) || !fs::is_directory(config[keys::model::from], error))
    return std::nullopt;
  try {
    return Tokenizer::findIn(config[keys::model::from]);
  } catch (const UnsupportedTokenizer &) {
    if (needed)
      throw;
    return std::nullopt;
  }
}

std::optional<Tokenizer> choose(const Config &config, const Survey &survey,
                                const std::optional<Tokenizer> &saved) {
  const bool onlyChar = config.is(keys::data::tokenizer, "char");
  if (config.is(keys::data::tokenizer, "byte"))
    return Tokenizer::bytes();
  // A resumed run keeps its saved tokenizer, even if a later release would read the same files
  // differently.
  if (const auto key =
          config.has(keys::data::tokenizer) ? keys::data::tokenizer : keys::model::from;
      saved && !onlyChar && config.has(key) && saved->isCopyOf(config[key]))
    return saved;
  if (config.has(keys::data::tokenizer) && !onlyChar)
    return Tokenizer::load(config[keys::data::tokenizer]);
  for (const std::optional<Tokenizer> &found :
       {modelsTokenizer(config, !onlyChar && (!survey.texts.empty() || survey.stamped)),
        survey.tokenizer, saved})
    if (found && (!onlyChar || found->kind() == std::string_view("char")))
      return found;
  if (survey.texts.empty())
    return std::nullopt;
  if (!survey.tokenSources.empty())
    throw InputError(strFormat("{} is a text, but {} holds tokens whose alphabet is unknown; set "
                               "'data.tokenizer' to the tokenizer that made them",
                               survey.texts[0], survey.tokenSources[0]));
  if (loadsWeights(config) && !onlyChar)
    throw InputError(strFormat("'model.from' is {}, which has weights but no tokenizer to read {} "
                               "with; set 'data.tokenizer' to the one that they were trained with",
                               config[keys::model::from], survey.texts[0]));
  return charactersOf(survey.texts, textOptions(config));
}

std::optional<StatedVocabulary> vocabularyOf(const fs::path &file, DataFormat format) {
  const fs::path meta = file.parent_path() / "meta.pkl";
  if (std::error_code error; format == DataFormat::NanoGpt && fs::exists(meta, error))
    return readNanoGptMeta(meta);
  if (format == DataFormat::Llmc)
    if (const std::optional<Tokenizer> tokenizer = Tokenizer::findBeside(file))
      return StatedVocabulary{strFormat("the alphabet of {}", file), tokenizer->size(), tokenizer};
  return std::nullopt;
}

} // namespace

TextOptions textOptions(const Config &config) {
  TextOptions options{config[keys::data::field], {}};
  if (config.has(keys::data::appendEos))
    options.appendEos = config[keys::data::appendEos];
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
      throw InputError(strFormat(
          "{} and {} give the ids different meanings; prepare all the data with one tokenizer",
          first->origin, stated->origin));
    if (!first)
      first = stated;
  }
  return first;
}

std::optional<VocabularyStamp> requireSameTokenizer(std::span<const DataEntry> entries,
                                                    const std::optional<Tokenizer> &tokenizer,
                                                    std::optional<VocabularyStamp> accepted) {
  std::string first = "the model's training data";
  for (const DataEntry &entry : entries) {
    if (entry.files.format != DataFormat::Llmc && entry.files.format != DataFormat::Conversations)
      continue;
    for (const fs::path &file : entry.files.paths) {
      const std::optional<VocabularyStamp> stamp = stampOf(file);
      if (!stamp || stamp == accepted)
        continue;
      if (tokenizer ? !stamp->suits(*tokenizer) : accepted.has_value())
        throw InputError(strFormat(
            "{} was made with a tokenizer of {}, which gives the ids other meanings than {}; run "
            "'gptc tokenize' again with that one{}",
            file, formatCount(stamp->size, "token"),
            tokenizer ? strFormat("the model's {} tokenizer of {}", tokenizer->kind(),
                                  formatCount(tokenizer->size()))
                      : strFormat("that of {}", first),
            tokenizer ? "" : ", or if tokens were only added, name the larger tokenizer"));
      accepted = stamp;
      first = file;
    }
  }
  return accepted;
}

std::optional<Tokenizer> chooseTokenizer(const Config &config, const DataSelection &data,
                                         const std::optional<Tokenizer> &saved) {
  return choose(config, Survey(data), saved);
}

std::optional<VocabularyStamp> checkTokenFiles(const Config &config, const DataSelection &data,
                                               const std::optional<Tokenizer> &tokenizer) {
  const std::vector<DataEntry> all = allEntries(data);
  const std::optional<VocabularyStamp> stamp = requireSameTokenizer(all, tokenizer);
  if (tokenizer || !stamp || !loadsWeights(config))
    return tokenizer ? std::nullopt : stamp;
  std::optional<VocabularyStamp> trained;
  try {
    trained = SavedModel::toStartFrom(config[keys::model::from]).vocabulary();
  } catch (const InputError &) {
    return stamp; // A resumed run no longer needs these weights; any other run fails on loading.
  }
  return requireSameTokenizer(all, tokenizer, trained);
}

void resolveVocabulary(Config &config, const fs::path &run, const std::optional<Tokenizer> &saved) {
  if (config.has(keys::model::vocabSize))
    return;
  const Survey survey(Preparation::from(config, run).prepare(selectData(config, run)));
  const std::optional<Tokenizer> tokenizer = choose(config, survey, saved);
  if (const int64_t size = std::max(survey.size, tokenizer ? tokenizer->size() : 0))
    return config.set(keys::model::vocabSize, size);
  if (!survey.tokenSources.empty())
    throw InputError(strFormat("{}: a token file does not say how large its vocabulary is; set "
                               "'model.vocab_size' or 'data.tokenizer'",
                               survey.tokenSources[0]));
  throw InputError("the vocabulary's size is unknown; set 'model.vocab_size', or give a text as"
                   " 'data.train'");
}

} // namespace gptc
