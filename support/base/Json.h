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

/// Converts the output of Python's `json` to strict JSON: `NaN` becomes null, `Infinity` nearly the
/// largest double, and an unpaired surrogate U+FFFD. Unpaired surrogates are left as they are in
/// the value of the top-level key `exact`.
std::string fromPythonJson(std::string text, std::string_view exact = {});

/// Parses a file of settings that Python wrote. Throws as `parseJson` does, and unless it holds an
/// object.
nlohmann::json parsePythonObject(std::string text, const std::string &origin,
                                 JsonComments comments = JsonComments::Refused);

/// Whether `text` is syntactically valid JSON.
bool isJson(std::string_view text);

/// Serializes `json`, on one line if `indent` is negative.
std::string printJson(const nlohmann::json &json, int indent = -1);

} // namespace gptc
