// What a run needs besides its program. Compiling and planning need none of it.
#pragma once

#include "support/config/Config.h"
#include "support/system/Output.h"

namespace gptc {

/// Checks that the keys which a run needs are set. Reads no file. Throws `InputError`.
void checkRunSettings(const Config &config);

/// Calls `checkRunSettings`, and checks that the data is readable, long enough and within the
/// vocabulary, and that the weights are intact. Throws `InputError`.
void checkInputs(const Config &config, const std::filesystem::path &run = {});

/// Throws `InputError` if the job spans machines and this process is not a rank.
void requireLauncherForMachines(const Config &config, bool cuda);

/// Throws `InputError` if writing `output` would overwrite an input: a file that the configuration
/// names, or a file in a folder that it names, unless that file is an earlier output. Missing files
/// are ignored.
void protectInputs(const Output &output, const Config &config);

} // namespace gptc
