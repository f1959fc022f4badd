// One line of JSON Lines.
#pragma once

#include "support/base/Utf8.h"

namespace gptc {

/// Returns the string under `field` in the object on `line`. Throws `InputError`, naming
/// `location`.
std::string readDocument(std::string_view line, const std::string &field,
                         const TextLocation &location);

/// Whether the first line of `head` is a JSON object.
bool looksLikeJsonLines(std::string_view head);

} // namespace gptc
