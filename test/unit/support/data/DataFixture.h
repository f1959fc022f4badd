// Loads a corpus from files in the test's folder.
#pragma once

#include "support/base/Format.h"
#include "support/data/Corpus.h"
#include "support/data/Vocabulary.h"
#include "test/unit/support/Testing.h"
#include "test/unit/support/data/Headers.h"

#include <fstream>
#include <numeric>

namespace gptc {

using Ids = std::vector<int32_t>;
using Words = std::vector<std::string>;

inline Ids counting(int32_t first, int32_t end) {
  Ids ids(end - first);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

inline Ids idsOf(const Dataset &dataset, size_t strand = 0) {
  const Tokens tokens = dataset.strands.at(strand).tokens;
  Ids ids(tokens.size());
  tokens.read(0, ids);
  return ids;
}

class DataFixture : public FolderTest {
protected:
  /// `train` is a path within the folder, or a JSON list of such. Sequences have four tokens.
  Config configure(const std::string &train, const Words &assignments = {}) {
    const char *quote = train.starts_with("[") && train.ends_with("]") ? "" : "\"";
    return Config::load(
        write(".config.json",
              strFormat(
                  R"({{"model": {{"model_type": "gpt2"}}, "data": {{"train": {}{}{}}}, "train": )"
                  R"({{"seq_len": 4, "global_batch": 1, "steps": 1}}}})",
                  quote, train, quote)),
        assignments);
  }
  Corpus load(const std::string &train, const Words &assignments = {}) {
    Config config = configure(train, assignments);
    resolveVocabulary(config);
    return Corpus::load(config);
  }
  /// With a vocabulary that holds any id of the tests.
  Corpus loadIds(const std::string &train, Words assignments = {}) {
    assignments.insert(assignments.begin(), "model.vocab_size=128256");
    return load(train, assignments);
  }
  std::string assign(const char *key, const char *name) {
    return strFormat("{}={}", key, folder / name);
  }

  static std::string bare(const Ids &ids) {
    return bytesOf(std::vector<uint16_t>(ids.begin(), ids.end()));
  }
  static std::string llmc(const Ids &ids) {
    return llmcHeader(20240520, 1, ids.size()) + bare(ids);
  }

  /// A file that takes no room on the disk but for its two ends.
  std::filesystem::path writeSparse(const std::string &name, std::string_view start, int64_t size,
                                    std::string_view end) {
    std::filesystem::path path = write(name, start);
    std::filesystem::resize_file(path, size - end.size());
    std::ofstream(path, std::ios::app) << end;
    return path;
  }
};

} // namespace gptc
