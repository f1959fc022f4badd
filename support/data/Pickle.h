// Parses Python pickles that hold only plain data. Never imports or calls anything that they name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

struct Pickle {
  static constexpr size_t maxBytes = 16 << 20, maxValues = 1 << 21;

  struct Value {
    /// Tuples and sets count as lists. None, booleans, floats, bytes and integers of over 64 bits
    /// are `Other`.
    enum Kind { Integer, Text, List, Dict, Other } kind = Other;
    int64_t integer = 0;
    std::string_view text;       ///< Points into the parsed bytes. It may not be valid UTF-8.
    std::vector<uint32_t> items; ///< Indices of `values`. A dict's keys and values alternate.
  };

  /// A flat table, so that neither nesting nor a container that holds itself needs recursion.
  std::vector<Value> values;
  uint32_t root = 0;

  /// Takes protocols 2 to 5. Throws `InputError`, naming `origin` and the offset.
  static Pickle parse(std::string_view bytes, const std::string &origin);
};

} // namespace gptc
