// Unicode's normalization form C, through utf8proc.
#pragma once

#include <string>
#include <string_view>

namespace gptc::bpe {

/// `text` is valid UTF-8.
std::string toNfc(std::string_view text);

} // namespace gptc::bpe
