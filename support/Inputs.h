// What a run needs besides its program. Compiling and planning need none of it.
#pragma once

#include "support/Config.h"

#include <filesystem>
#include <optional>

namespace gptc {

/// The safetensors file that `model.from` stands for; none for random weights.
/// Throws `InputError` if `model.from` is a folder without one.
std::optional<std::filesystem::path> initialWeights(const Config &config);

/// The part of `checkInputs` that reads no file.
void checkRunSettings(const Config &config);

/// Checks, in less time than compiling takes, that the keys a run needs are set, that the data is
/// readable, long enough and within the vocabulary, and that the weights file is whole.
/// `model.vocab_size` need not be resolved. Throws `InputError`.
void checkInputs(const Config &config);

} // namespace gptc
