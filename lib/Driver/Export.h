// `gptc export`.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// Returns the exit status. Throws `InputError` and `RunError`.
int runExport(std::span<const std::string> words);

} // namespace gptc
