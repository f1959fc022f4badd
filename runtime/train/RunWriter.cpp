// Deletes only files that a killed job left half written, and files that a checkpoint also holds.
#include "runtime/train/RunWriter.h"

#include "runtime/train/RunLock.h"
#include "support/base/Format.h"
#include "support/config/ConfigLayers.h"
#include "support/system/FileHash.h"
#include "support/weights/CheckpointStore.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

/// Numbers each of `names`, as in run.1.json, with the lowest number that is free for all of them.
static std::vector<std::string> newNames(const fs::path &run,
                                         const std::vector<const char *> &names) {
  for (int number = 1;; ++number) {
    std::vector<std::string> numbered;
    numbered.reserve(names.size());
    for (const fs::path name : names)
      numbered.push_back(strFormat("{}.{}{}", name.stem(), number, name.extension()));
    if (std::ranges::none_of(numbered, [&](const auto &name) { return isPresent(run / name); }))
      return numbered;
  }
}

/// Renames the files in `names` that exist, and returns their new names.
static std::vector<std::string> setAside(const fs::path &run,
                                         const std::vector<const char *> &names) {
  const std::vector<std::string> numbered = newNames(run, names);
  std::vector<std::string> renamed;
  for (size_t index = 0; index < names.size(); ++index)
    if (isPresent(run / names[index]))
      renameDurably(run / names[index], run / renamed.emplace_back(numbered[index]));
  return renamed;
}

static void removeDrafts(const fs::path &run) {
  CheckpointStore(run).removeDrafts();
  for (const fs::path &entry : listFolder(run))
    for (const char *name : runFiles::all)
      if (std::error_code ignored; entry.filename().native().starts_with(strFormat("{}.", name)) &&
                                   entry.extension() == partialExtension)
        fs::remove_all(entry, ignored);
}

/// Whether run.json is exactly as gptc prints a resolved configuration. Another tool's run.json, or
/// a user's own configuration, is laid out differently.
static bool holdsResolvedConfig(const fs::path &run) {
  try {
    const std::string text = readResolvedConfiguration(run / runFiles::config);
    const Settings settings = parseSettings(text, runFiles::config);
    return settings.contains(keys::compiler::backward) && printSettings(settings) == text;
  } catch (const InputError &) {
    return false;
  }
}

bool holdsOwnRun(const fs::path &run) {
  const auto holds = [&](const char *name) { return isPresent(run / name); };
  if (holds(Checkpoint::indexName))
    throw InputError(strFormat("{} is a checkpoint; give --out the run's folder", run));
  const bool locked = RunLock::wasTaken(run);
  if ((holds(runFiles::config) && (locked || holdsResolvedConfig(run))) ||
      !CheckpointStore(run).steps(CheckpointStore::Kind::Step).empty())
    return true;
  if (holds(runFiles::weights) || holds(runFiles::weightsIndex))
    throw InputError(
        strFormat("{} already holds weights that are not a run's; give --out another folder", run));
  // Allow a kernel choices file, since a new run may be given another run's choices.
  // `KernelChoices::load` refuses any other file of that name.
  for (const std::string_view name : runFiles::all)
    if (std::error_code error; !locked && name != runFiles::choices && isPresent(run / name) &&
                               !(name == runFiles::lock && fs::is_empty(run / name, error)))
      throw InputError(strFormat(
          "{} is not a run's folder, and a run would replace its {}; give --out another folder",
          run, name));
  return false;
}

/// Whether the run's file `own`, or any file in it if it is a folder, differs from the checkpoint's
/// copy `saved`.
static bool differsFromSaved(const fs::path &own, const fs::path &saved) {
  if (std::error_code error; fs::is_directory(own, error))
    return std::ranges::any_of(listFolder(own), [&](const fs::path &file) {
      return file.extension() != partialExtension &&
             differsFromSaved(file, saved / file.filename());
    });
  return isPresent(own) && (!isPresent(saved) || hashFile(own) != hashFile(saved));
}

std::vector<std::string> prepareFreshRun(const fs::path &run) {
  removeDrafts(run);
  const CheckpointStore store(run);
  if (isPresent(store.path(CheckpointStore::Kind::Best, 0)))
    store.remove(CheckpointStore::Kind::Best, 0);
  ::rmdir((run / runFiles::checkpoints).c_str()); // Only if it is empty.
  return setAside(run, {runFiles::metrics, runFiles::config, runFiles::tokenizer,
                        runFiles::tokenizerFolder, runFiles::generation, runFiles::source,
                        runFiles::checkpoints, runFiles::base});
}

std::vector<std::string> prepareResumedRun(const fs::path &run, const Checkpoint &checkpoint,
                                           bool goesBack) {
  const int64_t step = checkpoint.position.steps;
  removeDrafts(run);
  std::vector<const char *> names{runFiles::weights};
  for (const char *name : {runFiles::config, runFiles::tokenizer, runFiles::tokenizerFolder,
                           runFiles::generation, runFiles::source})
    if (differsFromSaved(run / name, checkpoint.folder / name))
      names.push_back(name);
  if (finishedStep(run) == step)
    if (const std::optional<Seal> seal = Seal::of(run / runFiles::weights); seal && seal->intact)
      fs::remove(run / runFiles::weights);

  // The metrics file continues from this step, so keep the abandoned records in a copy.
  const CheckpointStore store(run);
  const bool abandons = goesBack && isPresent(run / runFiles::metrics);
  std::vector<std::string> renamed = setAside(run, names);
  if (abandons) {
    const std::string copy = newNames(run, {runFiles::metrics}).front();
    writeFileAtomically(run / copy, MappedFile(run / runFiles::metrics).bytes());
    renamed.push_back(copy);
  }
  for (const fs::path &later : store.setAsideAfter(step, goesBack ? ".abandoned" : ".corrupt"))
    if (goesBack)
      renamed.push_back(later.lexically_relative(run));
  return renamed;
}

} // namespace gptc
