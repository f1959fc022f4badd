// A folder has a checkpoint's name only while it is complete: it gains and loses that name by an
// atomic rename.
#include "support/weights/CheckpointStore.h"

#include "support/base/Format.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <charconv>

namespace gptc {

namespace fs = std::filesystem;

CheckpointStore::CheckpointStore(const fs::path &run) : folder(run / runFiles::checkpoints) {}

fs::path CheckpointStore::path(Kind kind, int64_t step) const {
  return folder / strFormat("{}{:0>8}", kind == Kind::Step ? "step-" : "best-", step);
}

fs::path CheckpointStore::draft(Kind kind, int64_t step) const {
  return strFormat("{}{}", path(kind, step), partialExtension);
}

std::vector<int64_t> CheckpointStore::steps(Kind kind) const {
  std::vector<int64_t> found;
  for (const fs::path &entry : listFolder(folder)) {
    const std::string name = entry.filename();
    int64_t step = 0;
    std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
    if (step >= 0 && entry == path(kind, step))
      found.push_back(step);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::optional<Checkpoint>
CheckpointStore::newestIntact(std::span<const int64_t> steps, bool warn,
                              const std::function<void(const Checkpoint &)> &check) const {
  for (const int64_t step : steps) {
    try {
      Checkpoint checkpoint = Checkpoint::open(path(Kind::Step, step));
      check(checkpoint);
      return checkpoint;
    } catch (const NewerCheckpoint &) {
      throw;
    } catch (const InputError &error) {
      const std::string fault =
          strFormat("the checkpoint of step {} is corrupt ({})", step, error.what());
      if (step == steps.back())
        throw InputError(strFormat("{}, and there is none before it; restore it, or move {} away "
                                   "to start from the beginning",
                                   fault, folder));
      if (warn)
        printTo(stderr, "warning: {}; using the one before it\n", fault);
    }
  }
  return std::nullopt;
}

void CheckpointStore::commit(Kind kind, int64_t step, int64_t keep) const {
  // A resumed run repeats steps, so it may replace the best weights at the same step.
  const fs::path replaced = strFormat("{}.old{}", path(kind, step), partialExtension);
  if (isPresent(path(kind, step)))
    renameDurably(path(kind, step), replaced);
  renameDurably(draft(kind, step), path(kind, step));
  std::error_code ignored;
  fs::remove_all(replaced, ignored);
  for (const int64_t other : steps(kind))
    if (other != step && --keep <= 0)
      remove(kind, other);
}

void CheckpointStore::remove(Kind kind, int64_t step) const {
  renameDurably(path(kind, step), draft(kind, step));
  std::error_code ignored;
  fs::remove_all(draft(kind, step), ignored);
}

std::vector<fs::path> CheckpointStore::setAsideAfter(int64_t step, const char *extension) const {
  std::vector<fs::path> renamed;
  for (const int64_t later : steps(Kind::Step)) {
    if (later <= step)
      break;
    fs::path name = path(Kind::Step, later);
    while (isPresent(name))
      name += extension;
    renameDurably(path(Kind::Step, later), renamed.emplace_back(name));
  }
  return renamed;
}

void CheckpointStore::removeDrafts() const {
  std::error_code ignored;
  for (const fs::path &entry : listFolder(folder))
    if (entry.extension() == partialExtension)
      fs::remove_all(entry, ignored);
}

} // namespace gptc
