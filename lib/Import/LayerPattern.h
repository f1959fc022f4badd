// Megatron's patterns of layers, such as "([0]*3+[1]*58)".
#pragma once

#include "Source.h"

namespace gptc {

/// The setting `name` as a flag for each layer. It is Python's expression for a list of 0 and 1, or
/// else a period, which flags the first layer of each period or, with `flagsLast`, the last.
/// Throws `InputError`.
std::vector<bool> takeLayerPattern(Source &flags, const std::string &name, int64_t layers,
                                   bool flagsLast);

/// Whether the setting is a period, and not a list.
bool isPeriod(Source &flags, const std::string &name);

} // namespace gptc
