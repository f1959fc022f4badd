// How Hugging Face's files spell bytes: each as one printable character.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gptc {

std::string spellByte(unsigned char byte);
/// None if a character stands for no byte.
std::optional<std::string> bytesSpelledBy(std::string_view spelling);

} // namespace gptc
