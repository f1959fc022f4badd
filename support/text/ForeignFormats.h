// Recognizes files that gptc does not read as data, so that none is misread as text or as tokens.
#pragma once

#include <filesystem>
#include <string_view>

namespace gptc {

/// How to turn an array of token ids into a file that gptc reads.
inline constexpr const char *idsAdvice =
    "write its ids to a .bin file with astype(numpy.uint16).tofile(...), or after llm.c's header "
    "if they need 32 bits";

/// Whether the file is one that the Python package converts: a table, a JSON array, or a compressed
/// file.
bool needsConversion(const std::filesystem::path &path, std::string_view bytes);

/// Refuses archives, arrays, tables and weights, by their first bytes or their extension. The
/// `InputError` says what the file is and how to convert it.
void refuseForeignFormat(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
