// The text of `--help`.
#pragma once

#include <string>
#include <string_view>

namespace gptc {

/// All of a command's options; for any other word, the list of the commands.
std::string helpFor(std::string_view command);

} // namespace gptc
