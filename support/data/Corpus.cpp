// Decides where each set comes from, and checks that each can be used.
#include "support/data/Corpus.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Conversations.h"
#include "support/data/Preparation.h"
#include "support/data/Sources.h"
#include "support/data/Vocabulary.h"

#include <algorithm>
#include <map>

namespace gptc {

static const char *const purposes[] = {"training", "validation", "the test"};

/// Throws if the set is too short. A training blend needs one sample from each source; any other
/// set needs one sample in total.
static void requireSamples(const Dataset &dataset, const Config &config, const char *purpose,
                           const char *advice) {
  const int64_t sequence = config[keys::train::seqLen];
  if (dataset.heldOut && dataset.sampleCount(sequence) > 0)
    return;
  const std::vector<Strand> &strands = dataset.strands;
  for (size_t i = 0; i < strands.size(); ++i) {
    if (strands[i].sampleCount(sequence) > 0)
      continue;
    if (dataset.isChat())
      throw InputError(
          strFormat("{}: no conversation is left for {}{}; {}", dataset.sources[i].path, purpose,
                    dataset.cut.empty() ? "" : " in " + dataset.cut,
                    dataset.notes.dropped > 0 ? strFormat("raise 'train.seq_len'{}", advice)
                                              : "give more of them, or set 'data.split' to [1]"));
    const bool isList = !dataset.isBlend() && dataset.sources.size() > 1;
    const std::string part = !dataset.cut.empty()
                                 ? strFormat("{}, kept for {},", dataset.cut, purpose)
                             : isList ? "its list"
                                      : "it";
    const bool isCutSequences =
        !dataset.cut.empty() && dataset.sources[i].format == DataFormat::Megatron;
    throw InputError(strFormat(
        "{}: the data is shorter than a sequence: {} has {}{}, and 'train.seq_len' {} needs {}; "
        "use more data or a shorter sequence{}",
        dataset.sources[i].path, part, formatCount(strands[i].tokenCount(), "token"),
        isCutSequences ? " in whole Megatron sequences" : "", sequence, sequence + 1, advice));
  }
}

static SampleRules rulesFor(const Dataset &dataset, const Config &config,
                            const std::optional<Tokenizer> &tokenizer) {
  SampleRules rules{.masksDocuments = config[keys::data::maskDocuments]};
  if (config.has(keys::data::ignoreToken))
    rules.ignoredToken = config[keys::data::ignoreToken];
  if (!rules.masksDocuments || dataset.isChat())
    return rules;
  if (tokenizer)
    rules.documentEnd = tokenizer->endToken();
  if (config.has(keys::data::documentEnd))
    rules.documentEnd = config[keys::data::documentEnd];
  if (!rules.documentEnd)
    throw InputError("'data.mask_documents' is true, but no token is known to end a document; set "
                     "'data.document_end' to that token's id");
  return rules;
}

/// Makes the set ready to be sampled. `purpose` and `advice` are for `requireSamples`.
static void finish(Dataset &dataset, const Config &config,
                   const std::optional<Tokenizer> &tokenizer, const char *purpose,
                   const char *advice = "") {
  dataset.rules = rulesFor(dataset, config, tokenizer);
  fitConversations(dataset, config);
  // A step has a fixed number of pairs, so it packs them itself.
  dataset.holdsPairs = config.is(keys::train::objective, "dpo");
  dataset.join(config[keys::train::seqLen], config[keys::data::pack] && !dataset.holdsPairs);
  requireSamples(dataset, config, purpose, advice);
}

static Dataset openWhole(std::span<const DataEntry> entries, const Config &config,
                         const std::optional<Tokenizer> &tokenizer) {
  return std::move(openSources(entries, Split({1, 0, 0}), config, tokenizer)[0]);
}

static Split chooseSplit(const Config &config, std::span<const DataEntry> entries) {
  if (config.has(keys::data::split)) {
    const Split split(config[keys::data::split]);
    for (const size_t set : {1, 2})
      if (split.share(set) > 0 && config.has(dataKeys[set]))
        throw InputError(strFormat("'data.split' cuts a part for {} from 'data.train', but '{}' is "
                                   "set too; remove it, or make that weight 0",
                                   purposes[set], dataKeys[set]));
    return split;
  }
  const auto isText = [](const DataEntry &entry) {
    return entry.files.format == DataFormat::Text ||
           entry.files.format == DataFormat::Conversations;
  };
  return !config.has(keys::data::validation) && std::ranges::all_of(entries, isText)
             ? Split::lastTenth()
             : Split({1, 0, 0});
}

static std::string describeCut(const Split &split, size_t set) {
  if (split.share(1) == 0 && split.share(2) == 0)
    return "";
  const char *place = set == 0 ? "first" : set == 1 && split.share(2) > 0 ? "next" : "last";
  return strFormat("the {} {:.6g}%", place, 100 * split.share(set));
}

/// Refuses a file that is in two entries. Each entry is split separately, so one entry could train
/// on tokens that the other holds out.
static void refuseOverlaps(std::span<const DataEntry> entries) {
  std::map<FileId, const DataEntry *> owners;
  for (const DataEntry &entry : entries) {
    for (const std::filesystem::path &file : entry.files.paths) {
      const DataEntry &other = *owners.try_emplace(FileId::of(file), &entry).first->second;
      if (&other == &entry || entry.files.format == DataFormat::Megatron ||
          other.files.paths.size() + entry.files.paths.size() == 2 ||
          other.source.path == entry.source.path)
        continue;
      throw InputError(
          strFormat("{} is in two entries of 'data.train', {} and {}, so what one holds out the "
                    "other would train on; keep it in one, or give 'data.validation' its own files",
                    file, other.source.path, entry.source.path));
    }
  }
}

static void requireUseForField(const Config &config, const DataSelection &data) {
  const std::string field = config[keys::data::field];
  std::optional<std::filesystem::path> plain;
  for (const std::vector<DataEntry> &set : data) {
    for (const DataEntry &entry : set) {
      if (entry.files.format != DataFormat::Text)
        continue;
      if (std::ranges::any_of(entry.files.paths, isJsonLines))
        return;
      plain = entry.files.paths.front();
    }
  }
  if (plain && field != TextOptions().field)
    throw InputError(
        strFormat("'data.field' is \"{}\", but {} would be read as plain text, which has no "
                  "fields; end the name of JSON Lines with .jsonl, or remove the key",
                  field, *plain));
}

static void requireUseForChatKeys(const Config &config, const DataEntry &first) {
  if (first.files.format != DataFormat::Conversations && config.has(keys::data::chatTemplate))
    throw InputError(strFormat("'data.chat_template' is set, but {} would be read as text; set "
                               "'data.format' to \"chat\", or remove the key",
                               first.source.path));
}

Corpus Corpus::load(const Config &config, const std::filesystem::path &run,
                    const std::optional<Tokenizer> &saved) {
  const DataSelection named = selectData(config, run);
  if (named[0].empty())
    throw InputError("'data.train' names no data; give it a text, conversations or a token file");
  const Split split = chooseSplit(config, named[0]);
  if (split.share(0) < 1)
    refuseOverlaps(named[0]);
  const DataSelection data = Preparation::from(config, run).prepare(named);
  requireUseForField(config, data);
  requireUseForChatKeys(config, data[0].front());
  checkConversations(allEntries(data), config);

  Corpus corpus;
  corpus.tokenizer = chooseTokenizer(config, data, saved);
  corpus.stamp = checkTokenFiles(config, data, corpus.tokenizer);
  std::array<Dataset, 3> sets = openSources(data[0], split, config, corpus.tokenizer);
  corpus.train = std::move(sets[0]);
  corpus.train.cut = describeCut(split, 0);
  finish(corpus.train, config, corpus.tokenizer, purposes[0]);

  const auto heldOut = [&](size_t set, const char *advice) -> std::optional<Dataset> {
    Dataset &dataset = sets[set];
    if (split.share(set) > 0)
      dataset.cut = describeCut(split, set);
    else if (!data[set].empty())
      dataset = openWhole(data[set], config, corpus.tokenizer);
    else
      return std::nullopt;
    dataset.heldOut = true;
    finish(dataset, config, corpus.tokenizer, purposes[set], advice);
    return std::move(dataset);
  };
  if (config[keys::eval::batches] > 0)
    corpus.validation = heldOut(1, ", or set 'eval.batches' to 0");
  corpus.test = heldOut(2, "");
  return corpus;
}

std::string Corpus::fingerprint() const {
  return strFormat("{}-{}-{}", train.fingerprint(), validation ? validation->fingerprint() : "0",
                   test ? test->fingerprint() : "0");
}

Dataset openDataset(std::span<const DataEntry> entries, const Config &config,
                    const std::optional<Tokenizer> &tokenizer,
                    const std::optional<VocabularyStamp> &stamp) {
  checkConversations(entries, config);
  requireSameTokenizer(entries, tokenizer, stamp);
  Dataset dataset = openWhole(entries, config, tokenizer);
  dataset.heldOut = true;
  finish(dataset, config, tokenizer, "evaluation");
  return dataset;
}

} // namespace gptc
