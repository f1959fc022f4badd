// Decides where each set comes from, and checks that each can be used.
#include "support/data/Corpus.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/data/Sources.h"
#include "support/data/Vocabulary.h"

#include <algorithm>
#include <iomanip>

namespace gptc {

static const char *const keys[] = {"data.train", "data.validation", "data.test"};
static const char *const purposes[] = {"training", "validation", "the test"};

/// A blend for training needs a sample from each source; any other set needs one in all.
static void requireSamples(const Dataset &dataset, const Config &config, const char *purpose,
                           const char *advice) {
  const int64_t sequence = config.integer("train.seq_len");
  if (dataset.heldOut && dataset.sampleCount(sequence) > 0)
    return;
  const std::vector<Tokens> strands = dataset.strands();
  for (size_t i = 0; i < strands.size(); ++i) {
    if (samplesIn(strands[i], sequence) > 0)
      continue;
    const bool isList = !dataset.isBlend() && dataset.sources.size() > 1;
    const std::string part = !dataset.cut.empty() ? concat(dataset.cut, ", kept for ", purpose, ",")
                             : isList             ? "its list"
                                                  : "it";
    const bool isCutSequences =
        !dataset.cut.empty() && dataset.sources[i].format == DataFormat::Megatron;
    throw InputError(
        concat(dataset.sources[i].path, ": the data is shorter than a sequence: ", part, " has ",
               formatCount(strands[i].size(), "token"),
               isCutSequences ? " in whole Megatron sequences" : "", ", and 'train.seq_len' ",
               sequence, " needs ", sequence + 1, "; use more data or a shorter sequence", advice));
  }
}

static Dataset openWhole(std::span<const DataSource> sources, const Config &config,
                         const std::optional<Tokenizer> &tokenizer) {
  return std::move(openSources(sources, Split({1, 0, 0}), config, tokenizer)[0]);
}

static Split chooseSplit(const Config &config, std::span<const DataSource> sources) {
  if (config.has("data.split")) {
    const Split split(config.numbers("data.split"));
    for (const size_t set : {1, 2})
      if (split.share(set) > 0 && config.has(keys[set]))
        throw InputError(concat("'data.split' cuts a part for ", purposes[set],
                                " from 'data.train',", " but '", keys[set],
                                "' is set too; remove it, or make that weight 0"));
    return split;
  }
  const auto isText = [](const DataSource &source) {
    return DataFiles::find(source.path).format == DataFormat::Text;
  };
  return !config.has("data.validation") && std::ranges::all_of(sources, isText) ? Split::lastTenth()
                                                                                : Split({1, 0, 0});
}

static std::string describeCut(const Split &split, size_t set) {
  if (split.share(1) == 0 && split.share(2) == 0)
    return "";
  const char *place = set == 0 ? "first" : set == 1 && split.share(2) > 0 ? "next" : "last";
  return concat("the ", place, " ", std::setprecision(6), 100 * split.share(set), "%");
}

Corpus Corpus::load(const Config &config, const std::optional<Tokenizer> &saved) {
  const std::vector<DataSource> sources = config.sources("data.train");
  if (sources.empty())
    throw InputError("'data.train' names no data; give it a text or a token file");
  const Split split = chooseSplit(config, sources);
  Corpus corpus;
  corpus.tokenizer = chooseTokenizer(config, saved);
  std::array<Dataset, 3> sets = openSources(sources, split, config, corpus.tokenizer);
  corpus.train = std::move(sets[0]);
  corpus.train.cut = describeCut(split, 0);
  requireSamples(corpus.train, config, purposes[0], "");

  const auto heldOut = [&](size_t set, const char *advice) -> std::optional<Dataset> {
    Dataset &dataset = sets[set];
    if (split.share(set) > 0)
      dataset.cut = describeCut(split, set);
    else if (const std::vector<DataSource> own = config.sources(keys[set]); !own.empty())
      dataset = openWhole(own, config, corpus.tokenizer);
    else
      return std::nullopt;
    dataset.heldOut = true;
    requireSamples(dataset, config, purposes[set], advice);
    return std::move(dataset);
  };
  if (config.integer("eval.batches") > 0)
    corpus.validation = heldOut(1, ", or set 'eval.batches' to 0");
  corpus.test = heldOut(2, "");
  return corpus;
}

std::string Corpus::fingerprint() const {
  return concat(train.fingerprint(), "-", validation ? validation->fingerprint() : "0", "-",
                test ? test->fingerprint() : "0");
}

Dataset openDataset(std::span<const DataSource> sources, const Config &config,
                    const std::optional<Tokenizer> &tokenizer) {
  if (sources.empty())
    throw InputError("no data was named; give a text or a token file");
  Dataset dataset = openWhole(sources, config, tokenizer);
  dataset.heldOut = true;
  requireSamples(dataset, config, "evaluation", "");
  return dataset;
}

} // namespace gptc
