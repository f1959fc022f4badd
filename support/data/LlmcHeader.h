// The header of llm.c's token files, which gptc's token files also use.
#pragma once

#include "support/data/IdLayout.h"

#include <filesystem>
#include <optional>
#include <string_view>

namespace gptc {

/// Returns nullopt if the file has no llm.c header. Throws `InputError` if the header is damaged,
/// belongs to an llm.c file that holds no tokens, or disagrees with the file's size.
std::optional<IdLayout> readLlmcHeader(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
