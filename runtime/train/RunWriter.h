// Takes a run's folder for writing, without losing anything that it holds.
#pragma once

#include "support/Files.h"
#include "support/Safetensors.h"
#include "support/data/Corpus.h"

namespace gptc {

/// Whether `run` holds the result of this very configuration and data. Changes nothing.
/// Throws `InputError` if it holds any other weights.
bool holdsFinishedRun(const std::filesystem::path &run, const Config &config, const Corpus &corpus);

/// What the final weights, which mark a run as finished, must carry for `holdsFinishedRun`.
TensorMetadata weightsMetadata(const Corpus &corpus);

class RunWriter {
public:
  /// Creates and locks the folder, renames an unfinished attempt's files, and writes the
  /// configuration and the tokenizer. Throws `InputError` if the folder cannot be had.
  RunWriter(const std::filesystem::path &run, const Config &config, const Corpus &corpus);

  /// The new names of the earlier attempt's files.
  const std::vector<std::string> &renamed() const { return oldFiles; }

private:
  void renameOldFiles();

  std::filesystem::path run;
  Descriptor lock;
  std::vector<std::string> oldFiles;
};

} // namespace gptc
