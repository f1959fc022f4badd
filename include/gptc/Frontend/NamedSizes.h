// Names for the sizes in a graph's text, which are filled in before the text is parsed:
//
//   {width} = 96
//   !hidden = tensor<?x{seq_len}x{4 * width}xf32>
#pragma once

#include "support/config/TypedKey.h"

#include <set>

namespace gptc {

inline constexpr const char *seqLenName = "seq_len", *vocabSizeName = "vocab_size";

struct SizedGraph {
  /// `given` overrides the text's own definitions. Throws `InputError`, naming `file`.
  SizedGraph(std::string_view source, const NamedIntegers &given, const std::string &file);

  /// Plain MLIR. Everything keeps its line and, unless a number is longer than its name, its
  /// column.
  std::string text;
  /// The source, with the definitions that give the same `text` without `given`.
  std::string standalone;
  std::set<std::string> used;
};

/// Whether the source uses the name, but does not define it.
bool leavesOpen(std::string_view source, const std::string &name);

/// `graph` and `shorter` are one graph, printed for sequences of these lengths. Returns `graph`
/// with a name for its length, or nothing if the two differ in more than that.
std::optional<std::string> nameSequenceLength(std::string_view graph, int64_t length,
                                              std::string_view shorter, int64_t shorterLength);

} // namespace gptc
