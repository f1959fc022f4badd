// The command line of a compiled executable.
#pragma once

#include "runtime/core/Program.h"

#include <cstdio>

namespace gptc {

/// Trains, samples, evaluates or prints help to `output`, as `arguments` ask. `name` is the
/// executable's. Returns the exit status. Throws `InputError` and `RunError`.
int runCommand(const Program &program, const std::string &name,
               std::span<const std::string> arguments, std::FILE *output);

} // namespace gptc
