// Removes only what a kill left half written, and what a checkpoint also holds.
#include "runtime/train/RunWriter.h"

#include "support/Format.h"
#include "support/RunFolder.h"
#include "support/weights/CheckpointShelf.h"

#include <algorithm>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

/// Gives those that are present the same new number.
static std::vector<std::string> setAside(const fs::path &run,
                                         std::initializer_list<const char *> names) {
  int attempt = 1;
  const auto newName = [&](const fs::path &name) {
    return concat(name.stem(), ".", attempt, name.extension());
  };
  while (
      std::ranges::any_of(names, [&](const char *name) { return isPresent(run / newName(name)); }))
    ++attempt;
  std::vector<std::string> renamed;
  for (const char *name : names)
    if (isPresent(run / name))
      renameDurably(run / name, run / renamed.emplace_back(newName(name)));
  return renamed;
}

static void removeDrafts(const fs::path &run) {
  CheckpointShelf(run).removeDrafts();
  for (const fs::path &entry : listFolder(run))
    for (const char *name : runFiles::all)
      if (std::error_code ignored; entry.filename().native().starts_with(concat(name, ".")) &&
                                   entry.extension() == partialExtension)
        fs::remove_all(entry, ignored);
}

bool holdsOwnRun(const fs::path &run) {
  const auto holds = [&](const char *name) { return isPresent(run / name); };
  if (holds(Checkpoint::indexName))
    throw InputError(concat(run, " is a checkpoint; give --out the run's folder"));
  if (holds(runFiles::config) || !CheckpointShelf(run).steps(CheckpointShelf::Kind::Step).empty())
    return true;
  if (holds(runFiles::weights) || holds(runFiles::weightsIndex))
    throw InputError(
        concat(run, " already holds weights that are not a run's; give --out another folder"));
  for (const char *name : {runFiles::metrics, runFiles::checkpoints, runFiles::tokenizer,
                           runFiles::tokenizerFolder, runFiles::generation, runFiles::plan})
    if (holds(name) && !holds(runFiles::lock))
      throw InputError(concat(run, " is not a run's folder, and a run would replace its ", name,
                              "; give --out another folder"));
  return false;
}

std::vector<std::string> prepareFreshRun(const fs::path &run) {
  removeDrafts(run);
  const CheckpointShelf shelf(run);
  if (isPresent(shelf.path(CheckpointShelf::Kind::Best, 0)))
    shelf.remove(CheckpointShelf::Kind::Best, 0);
  ::rmdir((run / runFiles::checkpoints).c_str()); // Only if it is empty.
  return setAside(run, {runFiles::metrics, runFiles::config, runFiles::tokenizer,
                        runFiles::tokenizerFolder, runFiles::generation, runFiles::checkpoints});
}

std::vector<std::string> prepareResumedRun(const fs::path &run, int64_t step) {
  removeDrafts(run);
  CheckpointShelf(run).setAsideAfter(step);
  if (finishedStep(run) == step)
    fs::remove(run / runFiles::weights);
  return setAside(run, {runFiles::weights});
}

} // namespace gptc
