// One line of JSON Lines.
#pragma once

#include "support/base/Utf8.h"

#include <vector>

namespace gptc {

/// Returns the string under `field` in the object on `line`. Throws `InputError`, naming
/// `location`.
std::string readDocument(std::string_view line, const std::string &field,
                         const TextLocation &location);

/// The fields of the object on the first line of `text` that is not blank. None if that is no
/// object.
std::vector<std::string> fieldsOfFirstLine(std::string_view text);

/// Whether the first line of `head` is a JSON object.
bool looksLikeJsonLines(std::string_view head);

} // namespace gptc
