// A Python file of assignments, read as data.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace gptc {

struct Recipe {
  struct Variable {
    /// A number, a flag, a string or null; or, for anything that only running would tell, an object
    /// whose "code" quotes it.
    nlohmann::json value;
    int line = 0;                    ///< 0 for a value that the file was given.
    std::set<std::string> uses = {}; ///< The names in the expressions that were assigned to it.
  };

  /// Applies the assignments of `text`. Imports and calls of `print` are passed over, and any other
  /// statement is an `InputError`, which names `origin`.
  void read(std::string_view text, const std::string &origin);

  std::map<std::string, Variable> variables;
};

} // namespace gptc
