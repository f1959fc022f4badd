// What a file's first bytes say about it, so that no format is read as another.
#pragma once

#include <filesystem>
#include <string_view>

namespace gptc {

/// These throw `InputError`, which says what the file is and how to convert it.
/// For any data file: archives, arrays, tables and weights.
void refuseForeignFormat(const std::filesystem::path &path, std::string_view bytes);
/// For a file that would be read as bare uint16 ids: text, and wider ids.
void refuseUnlessBareIds(const std::filesystem::path &path, std::string_view bytes);
/// For a file that would be read as text: bare ids.
void refuseBareIds(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
