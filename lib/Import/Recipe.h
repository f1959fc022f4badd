// A Python file of assignments, read as data.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace gptc {

struct Recipe {
  struct Variable {
    /// A number, a boolean, a string or null. A value that only running the code could determine is
    /// an object whose "code" member quotes the expression.
    nlohmann::json value;
    int line = 0;                    ///< 0 for a default, which the file did not assign.
    std::set<std::string> uses = {}; ///< The names in the expressions that were assigned to it.
  };

  /// Applies the assignments of `text`. Imports and calls of `print` are passed over, and any other
  /// statement is an `InputError`, which names `origin`.
  void read(std::string_view text, const std::string &origin);

  std::map<std::string, Variable> variables;
};

} // namespace gptc
