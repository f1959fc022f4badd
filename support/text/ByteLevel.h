// The byte-level alphabet of Hugging Face's files, which spells each byte as a printable character.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gptc {

std::string spellByte(unsigned char byte);
/// The inverse of `spellByte` for a string. Returns nullopt if a character stands for no byte.
std::optional<std::string> bytesSpelledBy(std::string_view spelling);

} // namespace gptc
