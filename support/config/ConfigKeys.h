// The table of configuration keys.
#pragma once

#include "support/config/Settings.h"

#include <span>
#include <string_view>
#include <vector>

namespace gptc {

enum class Phase {
  Compile, ///< Changes the program, so is part of the compile cache's key.
  Run,
  Export ///< Changes neither the program nor the run, and is kept for an exported model.
};

/// The values that a key accepts.
struct KeyType {
  enum Kind {
    Flag,
    Integer,
    Steps, ///< An integer, or else a fraction, as other trainers' schedules have.
    Size,
    Number,
    NumberPair,
    Split,
    Ids,
    Word,
    Words,
    Choices, ///< A set of `words`, or "auto".
    Text,
    Texts, ///< A set of any strings.
    Path,
    Sources
  };

  Kind kind;
  double least = 0, most = 0;
  bool belowMost = false; ///< `most` itself is out of range.
  /// All the values of a `Word` or in `Words`, and those that another kind takes besides.
  std::vector<std::string> words = {};

  bool isPath() const { return kind == Path || kind == Sources; }
};

struct Key {
  std::string_view name;
  Phase phase;
  KeyType type;
  /// Null if the key is optional or required, or if a family or another key gives its default.
  SettingValue fallback;
  std::string_view help; ///< A phrase, which messages quote.
  /// For the schema and the manual, in Markdown: what else to know, and the default in words.
  std::string_view more = {}, usual = {};
};

std::span<const Key> configKeys();

/// Null for an unknown name.
const Key *findKey(std::string_view name);

/// The key that other trainers call `name`, or null.
const Key *findKeyOfOtherTools(std::string_view name);

/// A key, with everything under it, that asks for something gptc cannot do.
struct UnsupportedKey {
  std::string_view name;
  SettingValue harmless = {}; ///< A value that asks for nothing, and is accepted as `null` is.
};

/// Those of every configuration; each family lists more.
std::span<const UnsupportedKey> unsupportedKeys();

} // namespace gptc
