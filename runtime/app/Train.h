// A whole training run.
#pragma once

#include "runtime/train/Executor.h"
#include "support/run/Requests.h"

#include <cstdio>

namespace gptc {

/// Trains into a folder, from its checkpoint if it has one, and reports to `console`. Every input
/// is checked before the folder is changed. Every rank calls this, and rank 0's paths are used.
/// Returns the exit status. Throws `InputError` and `RunError`.
int train(Executor &executor, const Config &config, TrainRequest request, std::FILE *console);

} // namespace gptc
