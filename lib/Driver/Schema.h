// `gptc schema`: the table of keys as a JSON Schema.
#pragma once

#include <span>
#include <string>

namespace gptc {

int runSchema(std::span<const std::string> words);

} // namespace gptc
