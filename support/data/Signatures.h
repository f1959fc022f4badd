// Tells bare token ids from text by a file's first page, so that neither is misread as the other.
// Both functions throw an `InputError` that says what the file seems to be.
#pragma once

#include <filesystem>
#include <string_view>

namespace gptc {

/// Refuses text and wider ids in a file that would be read as bare uint16 ids.
void refuseUnlessBareIds(const std::filesystem::path &path, std::string_view bytes);
/// Refuses bare ids in a file that would be read as text.
void refuseBareIds(const std::filesystem::path &path, std::string_view bytes);

} // namespace gptc
