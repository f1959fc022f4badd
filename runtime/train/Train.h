// A whole training run.
#pragma once

#include "runtime/train/Executor.h"
#include "support/Config.h"

#include <cstdio>

namespace gptc {

/// Trains into the folder `run`, and reports to `console`. Every input is checked before the folder
/// is touched. If `trace` is not empty, one step is profiled into it. Every rank calls this, and
/// only rank 0 touches those paths. Throws `InputError` and `RunError`.
void train(Executor &executor, const Config &config, const std::filesystem::path &run,
           const std::filesystem::path &trace, std::FILE *console);

} // namespace gptc
