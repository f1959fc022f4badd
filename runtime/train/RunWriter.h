// Readies a run's folder for a job, without losing anything that it holds.
#pragma once

#include "support/weights/Checkpoint.h"

#include <filesystem>
#include <string>
#include <vector>

namespace gptc {

/// Whether gptc has used the folder. Throws `InputError` if it holds something else that a run
/// would overwrite or move.
bool holdsOwnRun(const std::filesystem::path &run);

// Only the holder of the run's lock may call the two functions below. Each returns the new names of
// the files that it moved out of the way, and throws `RunError`.

std::vector<std::string> prepareFreshRun(const std::filesystem::path &run);
/// `goesBack` means that the user chose the checkpoint, so later checkpoints may be intact. They
/// are then set aside as abandoned instead of as corrupt.
std::vector<std::string> prepareResumedRun(const std::filesystem::path &run,
                                           const Checkpoint &checkpoint, bool goesBack);

} // namespace gptc
