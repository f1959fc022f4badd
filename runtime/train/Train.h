// A whole training run.
#pragma once

#include "runtime/train/Program.h"
#include "support/Config.h"

#include <cstdio>

namespace gptc {

/// Trains into the folder `run`, and reports to `console`. Every input is checked before the folder
/// is touched. If `trace` is not empty, one step is profiled into it. Throws `InputError` and
/// `RunError`.
void train(const Program &program, const Config &config, const std::filesystem::path &run,
           const std::filesystem::path &trace, std::FILE *console);

} // namespace gptc
