// Shows records by making samples of them as training does, so the two cannot disagree.
#include "DataCommand.h"

#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Utf8.h"
#include "support/data/Corpus.h"
#include "support/data/Preparation.h"
#include "support/data/Summary.h"
#include "support/system/Python.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

constexpr int64_t usualShown = 3;

using NamedSets = std::vector<std::pair<const char *, const Dataset *>>;

struct ShownRecord {
  const char *set;
  std::vector<int32_t> tokens, trained;
};

/// Calls `visit` with each record, in the order of the files, until it returns false. A record of a
/// text is a sample, with the token that follows it.
template <typename Visit>
void forEachRecord(const char *name, const Dataset &set, int64_t sequence, const Visit &visit) {
  const auto show = [&](const Sample &sample, int64_t length) {
    ShownRecord record{name, {sample.tokens.begin(), sample.tokens.begin() + length}, {0}};
    for (const int32_t target : std::span(sample.targets).first(length - 1))
      record.trained.push_back(target != Sample::noTarget);
    return visit(std::move(record));
  };
  if (set.isChat()) {
    for (const Dataset::Source &source : set.sources)
      for (const Range &record : source.content.records) {
        Sample sample(record.count);
        source.content.read({&record, 1}, set.rules, sample);
        if (!show(sample, record.count))
          return;
      }
    return;
  }
  Sample sample(sequence);
  for (const Strand &strand : set.strands)
    for (int64_t index = 0; index < strand.sampleCount(sequence); ++index) {
      strand.read({index}, set.rules, sample);
      if (!show(sample, sequence + 1))
        return;
    }
}

/// Goes on into the records that are split off from the training files.
std::vector<ShownRecord> firstRecords(const NamedSets &sets, int64_t sequence, int64_t count) {
  std::vector<ShownRecord> records;
  for (const auto &[name, set] : sets)
    if (std::ssize(records) < count && (!set->heldOut || !set->cut.empty()))
      forEachRecord(name, *set, sequence, [&](ShownRecord record) {
        records.push_back(std::move(record));
        return std::ssize(records) < count;
      });
  return records;
}

nlohmann::json measure(const Dataset &set, int64_t sequence) {
  const int64_t samples = set.sampleCount(sequence), tokens = set.tokenCount();
  nlohmann::json figures{{"samples", samples}, {"tokens", tokens}};
  if (!set.isChat())
    return figures;
  std::vector<int64_t> lengths;
  int64_t trained = 0;
  forEachRecord("", set, sequence, [&](const ShownRecord &record) {
    lengths.push_back(std::ssize(record.tokens));
    trained += std::ranges::count(record.trained, 1);
    return true;
  });
  std::ranges::sort(lengths);
  figures.update({{"records", lengths.size()},
                  {"trained_tokens", trained},
                  {"padding", set.padding(sequence)},
                  {"shortest", lengths.front()},
                  {"median", lengths[lengths.size() / 2]},
                  {"longest", lengths.back()},
                  {"truncated", set.notes.truncated},
                  {"dropped", set.notes.dropped}});
  return figures;
}

/// The text of each token of each record.
std::vector<Strings> spell(std::span<const ShownRecord> records, const Corpus &corpus,
                           const Config &config) {
  if (const std::optional<ChatTokenizer> named = Preparation::from(config).tokenizer;
      named && !corpus.tokenizer && corpus.train.isChat()) {
    nlohmann::json request = named->request();
    request["records"] = nlohmann::json::array();
    for (const ShownRecord &record : records)
      request["records"].push_back(record.tokens);
    return callPython("spell", request, "showing this tokenizer's text").at("records");
  }
  std::vector<Strings> spelt;
  for (const ShownRecord &record : records) {
    Strings &pieces = spelt.emplace_back();
    for (const int32_t id : record.tokens)
      pieces.push_back(corpus.tokenizer && id < corpus.tokenizer->size()
                           ? corpus.tokenizer->decode(id)
                           : strFormat(" {}", id));
  }
  return spelt;
}

/// Puts the trained tokens in brackets. Control characters are escaped, since a terminal would act
/// on them.
std::string markTrained(const ShownRecord &record, const Strings &pieces) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (record.trained[i] && !record.trained[i - 1])
      text += "⟦";
    for (const unsigned char byte : pieces[i])
      if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F)
        text += strFormat("\\x{:02x}", byte);
      else
        text += static_cast<char>(byte);
    if (record.trained[i] && (i + 1 == pieces.size() || !record.trained[i + 1]))
      text += "⟧";
  }
  return repairUtf8(text);
}

void printSummary(const char *name, const Dataset &set, int64_t sequence) {
  for (const std::string &line : summarize(set, sequence))
    std::cout << labelled(std::exchange(name, ""), line);
  if (!set.isChat())
    return;
  const nlohmann::json figures = measure(set, sequence);
  const auto count = [&](const char *key) { return formatCount(figures[key].get<int64_t>()); };
  std::cout << labelled(
      "", strFormat("{} tokens are targets ({:.1f}%); lengths from {} to {}, with a median of {}",
                    count("trained_tokens"),
                    100 * figures["trained_tokens"].get<double>() / figures["tokens"].get<double>(),
                    count("shortest"), count("longest"), count("median")));
}

} // namespace

CommandSyntax dataSyntax() {
  return {"data",
          "CONFIG",
          "Shows the first records as the model will see them, and sums up the data",
          {{"--show", "N", strFormat("How many records to show (default {})", usualShown)},
           {"--json", "", "Print the records' token ids and the figures as one JSON object"},
           setOption()}};
}

void showData(const Config &config, const Arguments &arguments) {
  const int64_t shown = arguments.count("--show").value_or(usualShown);
  const Corpus corpus = Corpus::load(config);
  const int64_t sequence = config[keys::train::seqLen];
  NamedSets sets{{"train", &corpus.train}};
  if (corpus.validation)
    sets.emplace_back("validation", &*corpus.validation);
  if (corpus.test)
    sets.emplace_back("test", &*corpus.test);
  const std::vector<ShownRecord> records = firstRecords(sets, sequence, shown);

  if (arguments.flag("--json")) {
    nlohmann::json report{{"format", config[keys::data::format]},
                          {"records", nlohmann::json::array()}};
    for (const ShownRecord &record : records)
      report["records"].push_back(
          {{"set", record.set}, {"tokens", record.tokens}, {"trained", record.trained}});
    for (const auto &[name, set] : sets)
      report[name] = measure(*set, sequence);
    std::cout << printJson(report) << '\n';
    return;
  }
  const std::vector<Strings> pieces = spell(records, corpus, config);
  for (size_t i = 0; i < records.size(); ++i) {
    const ShownRecord &record = records[i];
    std::cout << strFormat("--- {} {} ({}): {}, of which the {} in ⟦ ⟧ are targets\n{}\n\n",
                           corpus.train.isChat() ? "record" : "sample", i + 1, record.set,
                           formatCount(std::ssize(record.tokens), "token"),
                           formatCount(std::ranges::count(record.trained, 1)),
                           markTrained(record, pieces[i]));
  }
  for (const auto &[name, set] : sets)
    printSummary(name, *set, sequence);
}

} // namespace gptc
