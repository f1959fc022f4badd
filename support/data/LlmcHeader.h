// The header of llm.c's token files, which gptc's own also have.
#pragma once

#include "support/data/IdLayout.h"

#include <filesystem>
#include <optional>
#include <string_view>

namespace gptc {

/// None if the file has no such header. Throws `InputError` if the header is damaged, is that of
/// another of llm.c's files, or disagrees with the file's size.
std::optional<IdLayout> readLlmcHeader(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
