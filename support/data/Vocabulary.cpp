// Chooses the tokenizer.
#include "support/data/Vocabulary.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/RunFolder.h"
#include "support/data/Tokens.h"

namespace gptc {

namespace fs = std::filesystem;

static std::vector<fs::path> textFiles(const Config &config) {
  std::vector<fs::path> texts;
  for (const char *key : {"data.train", "data.validation"})
    if (config.has(key) && dataFormat(config.text(key)) == DataFormat::Text)
      texts.emplace_back(config.text(key));
  return texts;
}

static void refuseForeignTokenizer(const fs::path &from) {
  for (const char *name : {"tokenizer.json", "vocab.json", "tokenizer.model"})
    if (std::error_code error; fs::exists(from / name, error))
      throw InputError(concat(from / name, ": the model's own tokenizer is not supported yet;",
                              " train on a .bin file of its tokens, or set 'data.tokenizer'"));
}

std::optional<Tokenizer> chooseTokenizer(const Config &config) {
  const std::vector<fs::path> texts = textFiles(config);
  if (config.has("model.from")) {
    const fs::path from = config.text("model.from");
    std::optional<Tokenizer> saved = loadRunTokenizer(from);
    if (saved && (!config.has("data.tokenizer") || config.is("data.tokenizer", saved->kind())))
      return saved;
    if (!config.has("data.tokenizer") && !texts.empty())
      refuseForeignTokenizer(from);
  }
  if (config.is("data.tokenizer", "byte"))
    return Tokenizer::bytes();
  if (texts.empty())
    return std::nullopt;
  if (config.has("data.train") && config.has("data.validation") && texts.size() == 1)
    throw InputError(concat(texts.front(), " is a text, but the other data is a token file, whose",
                            " alphabet is unknown; give 'data.train' and 'data.validation' in one",
                            " format"));
  std::set<char32_t> alphabet;
  for (const fs::path &text : texts)
    collectCharacters(MappedFile(text).bytes(), text, alphabet);
  return Tokenizer::characters(alphabet);
}

void resolveVocabulary(Config &config) {
  if (config.has("model.vocab_size"))
    return;
  const std::optional<Tokenizer> tokenizer = chooseTokenizer(config);
  if (tokenizer)
    return config.set("model.vocab_size", tokenizer->size());
  if (config.has("data.train"))
    throw InputError(concat(config.text("data.train"), ": a token file does not say how large its",
                            " vocabulary is; set 'model.vocab_size'"));
  throw InputError("the vocabulary's size is unknown; set 'model.vocab_size', or give a text as"
                   " 'data.train'");
}

} // namespace gptc
