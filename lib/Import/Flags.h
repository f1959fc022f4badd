// A command line as Python's argparse reads it.
#pragma once

#include "Source.h"

namespace gptc {

/// Adds each `--name value...` or `--name=value`: true without a value, a list with several.
/// `rename` gives a flag's name in the source.
void addFlags(Source &source, std::span<const std::string> words,
              const std::function<std::string(std::string)> &rename);

} // namespace gptc
