// Decides between a fresh start, another attempt, nothing to do, and a refusal.
#include "runtime/train/RunWriter.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/RunFolder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

static constexpr const char *fingerprintKey = "gptc_data_fingerprint";

static bool isPresent(const fs::path &path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

[[noreturn]] static void refuse(const fs::path &run, const std::string &reason) {
  throw InputError(concat(run, " ", reason, "; give --out another folder"));
}

bool holdsFinishedRun(const fs::path &run, const Config &config, const Corpus &corpus) {
  if (!isPresent(run / runFiles::weights))
    return false;
  if (!isPresent(run / runFiles::config))
    refuse(run, "already holds weights that are not a run's");

  std::vector<std::string> changes;
  for (const Config::Difference &difference : config.differences(loadRunConfig(run)))
    if (difference.key != "log.every" && difference.key != "target.threads" &&
        difference.key != "cuda.graphs" && difference.key != "parallel.timeout_seconds")
      changes.push_back(
          concat("'", difference.key, "' was ", difference.there, " and is now ", difference.here));
  TensorMetadata metadata = SafetensorsReader(run / runFiles::weights).metadata();
  if (changes.empty() && metadata[fingerprintKey] != corpus.fingerprint())
    changes.emplace_back("the data's contents have changed");
  if (!changes.empty())
    refuse(run, concat("already holds the weights of a different run (", join(changes, ", "), ")"));
  return true;
}

TensorMetadata weightsMetadata(const Corpus &corpus) {
  return {{fingerprintKey, corpus.fingerprint()}};
}

static int openFolder(const fs::path &run) {
  std::error_code error;
  fs::create_directories(run, error);
  errno = error.value();
  const int folder = error || ::access(run.c_str(), W_OK) != 0
                         ? -1
                         : ::open(run.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0)
    refuse(run, concat("cannot be used as a run's folder: ", lastSystemError()));
  return folder;
}

RunWriter::RunWriter(const fs::path &run, const Config &config, const Corpus &corpus)
    : run(run), lock(openFolder(run)) {
  // Some network file systems have no locks, which is no reason not to train. Weights here now
  // are those of a job that has finished since `holdsFinishedRun` looked.
  if ((::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      isPresent(run / runFiles::weights))
    refuse(run, "is in use by another job");
  renameOldFiles();
  writeFileAtomically(run / runFiles::config, config.toJson());
  if (corpus.tokenizer)
    saveRunTokenizer(run, *corpus.tokenizer);
}

void RunWriter::renameOldFiles() {
  constexpr std::array names{runFiles::metrics, runFiles::config, runFiles::tokenizer};
  int attempt = 1;
  const auto newName = [&](const fs::path &name) {
    return concat(name.stem(), ".", attempt, name.extension());
  };
  while (
      std::ranges::any_of(names, [&](const char *name) { return isPresent(run / newName(name)); }))
    ++attempt;
  for (const char *name : names) {
    if (isPresent(run / name)) {
      oldFiles.push_back(newName(name));
      fs::rename(run / name, run / oldFiles.back());
    }
  }
}

} // namespace gptc
