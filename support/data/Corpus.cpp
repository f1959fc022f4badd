// Opens the data, splits off the validation part, and checks that both can be used.
#include "support/data/Corpus.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/data/Vocabulary.h"

namespace gptc {

static Tokens open(const std::filesystem::path &path, const std::optional<Tokenizer> &tokenizer,
                   int64_t vocabulary) {
  if (dataFormat(path) == DataFormat::TokenFile)
    return Tokens::fromFile(path, vocabulary);
  if (tokenizer->size() > vocabulary)
    throw InputError(concat(path, ": the ", tokenizer->kind(), " tokenizer has ", tokenizer->size(),
                            " tokens, but the model's vocabulary has only ", vocabulary,
                            "; raise 'model.vocab_size'"));
  return Tokens::fromText(path, *tokenizer);
}

static void requireSample(const Tokens &tokens, int64_t sequence, const char *part,
                          const char *advice) {
  if (tokens.size() <= sequence)
    throw InputError(concat(tokens.path(), ": the data is shorter than a sequence: ", part, " has ",
                            formatCount(tokens.size(), "token"), ", and 'train.seq_len' ", sequence,
                            " needs ", sequence + 1, "; use more data or a shorter sequence",
                            advice));
}

Corpus Corpus::load(const Config &config) {
  const int64_t vocabulary = config.integer("model.vocab_size");
  const int64_t sequence = config.integer("train.seq_len");
  Corpus corpus;
  corpus.tokenizer = chooseTokenizer(config);
  corpus.train = open(config.text("data.train"), corpus.tokenizer, vocabulary);
  requireSample(corpus.train, sequence, "the file", "");

  const bool split =
      !config.has("data.validation") && dataFormat(corpus.train.path()) == DataFormat::Text;
  if (split) {
    const int64_t cut = corpus.train.size() * 9 / 10;
    corpus.validation = corpus.train.slice(cut, corpus.train.size() - cut);
    corpus.train = corpus.train.slice(0, cut);
    requireSample(corpus.train, sequence, "the first 90%, kept for training,", "");
  } else if (config.has("data.validation")) {
    corpus.validation = open(config.text("data.validation"), corpus.tokenizer, vocabulary);
  }

  if (config.integer("eval.batches") == 0)
    corpus.validation.reset();
  if (corpus.validation)
    requireSample(*corpus.validation, sequence,
                  split ? "the last 10%, kept for validation," : "the file",
                  ", or set 'eval.batches' to 0");
  return corpus;
}

std::string Corpus::fingerprint() const {
  return concat(std::hex, train.fingerprint(), "-", validation ? validation->fingerprint() : 0);
}

} // namespace gptc
