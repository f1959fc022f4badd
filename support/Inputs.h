// What a run needs besides its program. Compiling and planning need none of it.
#pragma once

#include "support/Config.h"
#include "support/Output.h"
#include "support/weights/TensorFiles.h"

#include <optional>

namespace gptc {

/// Whether `model.from` stands for weights, and not only for a configuration.
bool loadsWeights(const Config &config);
/// Those weights. Throws `InputError` if its folder has none, or if they are not whole.
std::optional<TensorFiles> initialWeights(const Config &config);

/// Checks that the keys which a run needs are set. Reads no file. Throws `InputError`.
void checkRunSettings(const Config &config);

/// Also checks that the data is readable, long enough and within the vocabulary, and that the
/// weights are whole. Throws `InputError`.
void checkInputs(const Config &config, const std::filesystem::path &run = {});

/// Throws `InputError` if `output` is a file that the configuration names, or one of a folder that
/// it names and not an earlier output. Files that are missing do not matter.
void protectInputs(const Output &output, const Config &config);

} // namespace gptc
