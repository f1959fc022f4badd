// A validated configuration. One table (ConfigKeys.cpp) defines every key.
#pragma once

#include "support/config/Keys.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// Values by dotted key, with defaults filled in, paths made absolute, and `model.*` keys in
/// their one canonical spelling.
class Config {
public:
  /// Reads `file`, and applies `--set` assignments ("key=value"), `model.from` and the defaults.
  /// A run that is `resumed` stands in for a `model.from` that is gone, and keeps the defaults
  /// that shape its model. Throws `InputError`.
  static Config load(const std::filesystem::path &file, std::span<const std::string> assignments,
                     const Config *resumed = nullptr);

  /// The same for a configuration that will not be run. If its own keys give the family and all its
  /// sizes, `model.from` need not exist yet.
  static Config loadToPlan(const std::filesystem::path &file,
                           std::span<const std::string> assignments);
  /// Checks the text of such a configuration. Throws `InputError`, naming `origin`.
  static Config parseToPlan(std::string_view json, const std::string &origin);

  /// Like `load`, with no file. Errors name `origin`.
  static Config fromAssignments(std::span<const std::string> assignments,
                                const std::string &origin);

  /// Reads what `toJson` wrote, and no file. Errors name `origin`.
  static Config fromJson(std::string_view json, const std::string &origin = "the configuration");

  /// Applies more assignments ("key=value"). `model.from` is not read again.
  Config withAssignments(std::span<const std::string> assignments) const;
  /// The same for a compiled program's configuration, so refuses compile-time keys.
  Config withRunTimeAssignments(std::span<const std::string> assignments) const;

  /// Whether the key has a value. Optional keys may have none.
  bool has(KeyName key) const;
  /// Whether the key holds this word ("auto", "off") in place of a number.
  bool is(KeyName key, std::string_view word) const;

  // The key must have a value of its type: see `has` and `is`.
  int64_t operator[](TypedKey<int64_t> key) const; ///< Sizes such as "24GiB" come back as bytes.
  double operator[](TypedKey<double> key) const;
  bool operator[](TypedKey<bool> key) const;
  std::string operator[](TypedKey<std::string> key) const;
  Numbers operator[](TypedKey<Numbers> key) const;
  /// Each word once, in the order of the key's table or else sorted.
  Strings operator[](TypedKey<Strings> key) const;
  /// Empty if the key has no value.
  DataSources operator[](TypedKey<DataSources> key) const;

  /// Whether the value is a default that `toJson` leaves out, so that it goes on following other
  /// keys: `optimizer.min_lr` must still follow a later `--set optimizer.lr`.
  bool isImplied(KeyName key) const;

  struct Difference {
    KeyName key;
    bool compileTime;
    std::string here, there; ///< The two values, as JSON.
  };
  /// Leaves out the keys that only an export reads, such as `model.eos_token_id`.
  std::vector<Difference> differences(const Config &there) const;
  /// The keys that `model.from`, which is read again, gives another value than they have here.
  std::vector<Difference> differencesFromSource() const;

  /// Records a choice that was left open.
  void set(TypedKey<int64_t> key, int64_t value);
  void set(TypedKey<double> key, double value);
  void set(TypedKey<bool> key, bool value);
  void set(TypedKey<Strings> key, const Strings &words);
  /// For a text, a path, or one of the words that a key of any type takes.
  void setText(KeyName key, std::string_view text);
  /// Returns the key to its default.
  void unset(KeyName key);

  /// Nested JSON that `load` and `fromJson` both accept.
  std::string toJson() const;
  /// Only the keys that change the compiled program, in a stable order.
  std::string compileTimeJson() const;

private:
  struct Values;
  std::shared_ptr<const Values> values; ///< Never changed, so copies are independent.
};

} // namespace gptc
