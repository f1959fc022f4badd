// Maps each file, and validates as much of it as can be done quickly.
#include "support/data/Sources.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/ConversationFile.h"
#include "support/data/MegatronIndex.h"
#include "support/data/Vocabulary.h"
#include "support/weights/SavedModel.h"

#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

Split::Split(const std::vector<double> &weights) {
  for (size_t set = 0; set < shares.size(); ++set)
    shares[set] = weights[set] / (weights[0] + weights[1] + weights[2]);
}

Split Split::lastTenth() {
  Split split({9, 1, 0});
  split.roundsDown = true;
  return split;
}

int64_t Split::start(size_t set, int64_t size) const {
  if (roundsDown && set == 1)
    return size * 9 / 10;
  double before = 0, after = 0;
  for (size_t each = 0; each < shares.size(); ++each)
    (each < set ? before : after) += shares[each];
  // Round half to even, as Python and therefore Megatron do.
  return after == 0 ? size
                    : std::min<int64_t>(size, std::llrint(before * static_cast<double>(size)));
}

namespace {

/// The number of ids and of Megatron sequences that are validated per list before the run starts.
constexpr int64_t checkedIds = 1 << 27, checkedSequences = 1 << 22;

class Opener {
public:
  Opener(const Split &split, const Config &config, const std::optional<Tokenizer> &tokenizer,
         int64_t fileCount)
      : split(split), config(config), tokenizer(tokenizer), fileCount(fileCount),
        vocabulary(config[keys::model::vocabSize]) {}

  std::array<Strand, 3> open(const DataFiles &files) {
    const IdLimit limit = limitOf(files);
    if (files.format == DataFormat::NanoGpt)
      requireNarrowIds(files.paths.front());
    std::array<Strand, 3> sets;
    if (files.format == DataFormat::Megatron) {
      for (const fs::path &path : files.paths) {
        const MegatronIndex index(path, checkedSequences / fileCount);
        cut({map(path, limit, index.layout())}, sets,
            [&](size_t set) { return index.tokensBefore(split.start(set, index.sequences())); });
      }
      return sets;
    }
    Strand joined;
    for (const fs::path &path : files.paths)
      joined.append(files.format == DataFormat::Conversations ? mapConversations(path)
                    : files.format == DataFormat::Text        ? Strand{mapText(path)}
                                                              : Strand{map(path, limit)});
    cut(joined, sets, [&](size_t set) { return split.start(set, joined.units()); });
    return sets;
  }

  void checkAhead() const {
    int64_t total = 0;
    for (const auto &file : mapped)
      total += file->size();
    for (const auto &file : mapped)
      file->checkAhead(file->size() / ((total - 1) / checkedIds + 1));
  }

  bool tokenized = false; ///< Whether a text was added to the token cache.
  ConversationNotes notes;

private:
  template <typename Start>
  static void cut(const Strand &whole, std::array<Strand, 3> &sets, const Start &start) {
    for (size_t set = 0; set < sets.size(); ++set) {
      const int64_t first = start(set), end = start(set + 1);
      if (end < first) // Possible in a part of the index that was not validated.
        throw InputError("the offsets of a Megatron index in 'data.train' run backwards; rebuild"
                         " the dataset with Megatron's builder");
      sets[set].append(whole.slice({first, end - first}));
    }
  }

  std::string raise(int64_t size = 0) const {
    return strFormat("{}{}",
                     config.has(keys::model::graph) ? "; raise the graph's vocabulary"
                                                    : "; raise 'model.vocab_size'",
                     size ? strFormat(" to {}", size) : "");
  }

  IdLimit limitOf(const DataFiles &files) const {
    const std::optional<StatedVocabulary> stated = vocabularyBeside(files);
    if (!stated)
      return {vocabulary, files.format == DataFormat::NanoGpt
                              ? raise() + ", or check that the file holds uint16 ids"
                              : raise()};
    if (stated->size > vocabulary)
      throw InputError(strFormat("{} has {} tokens, but the model's vocabulary has only {}{}",
                                 stated->origin, stated->size, vocabulary, raise(stated->size)));
    if (stated->tokenizer && tokenizer &&
        stated->tokenizer->fingerprint() != tokenizer->fingerprint())
      throw InputError(strFormat("{} gives the ids other meanings than the run's {} tokenizer "
                                 "does; prepare the data with that tokenizer, or train on the text",
                                 stated->origin, tokenizer->kind()));
    return {stated->size,
            strFormat(" in {}; move that away if it is for other data", stated->origin)};
  }

  /// Refuses uint16 files for a larger vocabulary: NumPy silently wraps ids when casting to uint16.
  void requireNarrowIds(const fs::path &file) const {
    const int64_t size = tokenizer ? tokenizer->size() : loadsWeights(config) ? vocabulary : 0;
    if (size > UINT16_MAX + 1)
      throw InputError(strFormat("{} holds uint16 ids, which cannot tell the model's {} apart; "
                                 "write it with 'gptc tokenize', or as uint32 after llm.c's header",
                                 file, formatCount(size, "token")));
  }

  Tokens map(const fs::path &path, const IdLimit &limit,
             const std::optional<IdLayout> &layout = {}) {
    return Tokens(mapped.emplace_back(std::make_shared<TokenFile>(path, limit, layout)));
  }

  Strand mapConversations(const fs::path &path) {
    const ConversationFile file(path);
    notes.endTokens.merge(file.endTokens());
    if (notes.chatTemplate.empty())
      notes.chatTemplate = file.note("chat_template");
    if (!file.note("losses").empty())
      notes.losses.push_back(file.note("losses"));
    Strand strand = file.open(
        {vocabulary, strFormat("; these are the tokens of {}{}", file.note("source"), raise())});
    mapped.push_back(strand.tokens.parts().front().file);
    return strand;
  }

  Tokens mapText(const fs::path &text) {
    if (!tokenizer)
      throw InputError(strFormat("{} is a text, but the model has no tokenizer; give a token file, "
                                 "or set 'data.tokenizer'",
                                 text));
    if (!tokenizer->fits(vocabulary))
      throw InputError(strFormat(
          "{}: the {} tokenizer has {} tokens, but the model's vocabulary has only {}{}", text,
          tokenizer->kind(), tokenizer->size(), vocabulary, raise(tokenizer->size())));
    const CachedFile cached = cachedTokenFile(text, *tokenizer, textOptions(config));
    tokenized |= cached.isNew;
    const IdLimit limit{
        vocabulary, strFormat("; these are the tokens of {}{}", text, raise(tokenizer->size()))};
    return Tokens(mapped.emplace_back(
        std::make_shared<TokenFile>(cached.file, limit, std::nullopt, cached.hash)));
  }

  const Split &split;
  const Config &config;
  const std::optional<Tokenizer> &tokenizer;
  const int64_t fileCount, vocabulary;
  std::vector<std::shared_ptr<const TokenFile>> mapped;
};

} // namespace

std::array<Dataset, 3> openSources(std::span<const DataEntry> entries, const Split &split,
                                   const Config &config,
                                   const std::optional<Tokenizer> &tokenizer) {
  size_t fileCount = 0;
  for (const DataEntry &entry : entries)
    fileCount += entry.files.paths.size();

  Opener opener(split, config, tokenizer, static_cast<int64_t>(fileCount));
  std::array<Dataset, 3> sets;
  for (const auto &[source, files] : entries) {
    std::array<Strand, 3> parts = opener.open(files);
    for (size_t set = 0; set < sets.size(); ++set)
      sets[set].sources.push_back(
          {source.path, files.format, ssize(files.paths), source.weight, std::move(parts[set])});
  }
  sets[0].notes = opener.notes;
  if (opener.tokenized)
    trimTokenCache();
  opener.checkAhead();
  return sets;
}

} // namespace gptc
