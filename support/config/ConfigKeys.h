// The table of configuration keys.
#pragma once

#include "support/config/Keys.h"
#include "support/config/Settings.h"

#include <cassert>
#include <span>
#include <string_view>
#include <vector>

namespace gptc {

/// The values that a key accepts.
struct KeyType {
  enum Kind {
    Flag,
    Integer,
    Steps, ///< An integer or a fractional number of steps, as other trainers' schedules may have.
    Size,
    Number,
    NumberPair,
    NumberList,
    IntegerList,
    Split,
    Ids,
    Word,
    Words,
    Choices, ///< A set of `words`, or "auto".
    Text,
    Texts, ///< A set of any strings.
    Path,
    Sources,
    Table, ///< `NamedIntegers`.
    Groups
  };

  Kind kind;
  double least = 0, most = 0;
  bool belowMost = false; ///< `most` itself is out of range.
  /// The allowed values of a `Word` or `Words`. For other kinds, extra values such as "auto".
  std::vector<std::string> words = {};

  bool isPath() const { return kind == Path || kind == Sources; }

  /// Whether `Config` returns values of this kind as a `T`.
  template <typename T>
  bool isReadAs() const {
    switch (kind) {
    case Flag:
      return std::is_same_v<T, bool>;
    case Integer:
    case Size:
      return std::is_same_v<T, int64_t>;
    case Steps:
    case Number:
      return std::is_same_v<T, double>;
    case NumberPair:
    case NumberList:
    case IntegerList:
    case Split:
      return std::is_same_v<T, Numbers>;
    case Ids:
      return std::is_same_v<T, TokenIds>;
    case Word:
    case Text:
    case Path:
      return std::is_same_v<T, std::string>;
    case Words:
    case Choices:
    case Texts:
      return std::is_same_v<T, Strings>;
    case Sources:
      return std::is_same_v<T, DataSources>;
    case Table:
      return std::is_same_v<T, NamedIntegers>;
    case Groups:
      return std::is_same_v<T, ParameterGroups>;
    }
    return false;
  }
};

struct Key {
  template <typename T, Phase P>
  Key(PhasedKey<T, P> key, KeyType type, SettingValue fallback, std::string_view help,
      std::string_view more = {}, std::string_view usual = {})
      : name(key), phase(P), type(std::move(type)), fallback(std::move(fallback)), help(help),
        more(more), usual(usual) {
    assert(this->type.template isReadAs<T>() && "Keys.h gives the key another type");
  }

  KeyName name;
  Phase phase;
  KeyType type;
  /// The default. Null if the key has none, or if the family or another key supplies it.
  SettingValue fallback;
  std::string_view help; ///< A phrase, which messages quote.
  /// Markdown for the schema and the manual: `more` adds detail, and `usual` describes the default.
  std::string_view more, usual;
};

std::span<const Key> configKeys();

/// Null for an unknown name. A member of a `Table` gives the table's key.
const Key *findKey(std::string_view name);

/// The key that other trainers call `name`, or null.
const Key *findKeyOfOtherTools(std::string_view name);

/// A key for a feature that gptc lacks. It also covers all keys nested under it.
struct UnsupportedKey {
  std::string_view name;
  SettingValue harmless = {}; ///< The value that turns the feature off; accepted like `null`.
};

/// The unsupported keys common to all families. `FamilyKeys::unsupported` lists more.
std::span<const UnsupportedKey> unsupportedKeys();

} // namespace gptc
