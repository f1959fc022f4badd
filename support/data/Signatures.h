// Sniffs a file's first bytes, so that no format is misread as another.
#pragma once

#include <filesystem>
#include <string_view>

namespace gptc {

/// Refuses archives, arrays, tables and weights; applies to any data file. Like the functions
/// below, throws an `InputError` that says what the file is and how to convert it.
void refuseForeignFormat(const std::filesystem::path &path, std::string_view bytes);
/// Refuses text and wider ids in a file that would be read as bare uint16 ids.
void refuseUnlessBareIds(const std::filesystem::path &path, std::string_view bytes);
/// Refuses bare ids in a file that would be read as text.
void refuseBareIds(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
