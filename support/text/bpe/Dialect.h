// The tokenizers library writes its patterns for Oniguruma, and gptc runs them on PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace gptc::bpe {

/// Throws `InputError`, naming `origin`, for a construct whose meaning might not survive.
std::string translateOniguruma(std::string_view pattern, const std::string &origin);

} // namespace gptc::bpe
