// Strict JSON parsing with errors that a user can act on.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace gptc {

enum class JsonComments { Allowed, Refused };

/// Throws `InputError`, naming `origin`, for a syntax error (with its line and column), a duplicate
/// key, or nesting deeper than 32. A UTF-8 byte-order mark is skipped.
nlohmann::json parseJson(std::string_view text, const std::string &origin, JsonComments comments);

/// Python writes `NaN` and `Infinity`, which JSON lacks, and halves of surrogate pairs. This makes
/// them null, nearly the largest number, and U+FFFD. The value of the outermost object's key
/// `exact` keeps its halves.
std::string fromPythonJson(std::string text, std::string_view exact = {});

/// Whether `text` is JSON by its syntax.
bool isJson(std::string_view text);

/// On one line if `indent` is negative.
std::string printJson(const nlohmann::json &json, int indent = -1);

} // namespace gptc
