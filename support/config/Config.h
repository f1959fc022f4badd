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
  Config() = default;

  /// Reads `file`, and applies `--set` assignments ("key=value"), `model.from` and the defaults.
  /// `resumed` is the configuration of the run being resumed, if any: it supplies the model's keys
  /// if `model.from` no longer exists, and the model defaults that the run started with. Throws
  /// `InputError`.
  static Config load(const std::filesystem::path &file, std::span<const std::string> assignments,
                     const Config *resumed = nullptr);

  /// Like `load`, for a configuration that is only planned and not run. If its own keys give the
  /// family and all its sizes, `model.from` need not exist yet.
  static Config loadToPlan(const std::filesystem::path &file,
                           std::span<const std::string> assignments);
  /// Whether `source` is a model's folder, its config.json or a hub name, and no configuration.
  static bool namesModel(const std::string &source);
  /// Like `loadToPlan`, for such a model. The sequence length and the batch have defaults.
  static Config ofModelToPlan(const std::string &source, std::span<const std::string> assignments);
  /// Like `loadToPlan`, from JSON text and without the hub. Throws `InputError`, naming `origin`.
  static Config parseToPlan(std::string_view json, const std::string &origin);

  /// Like `load`, with no file. Errors name `origin`.
  static Config fromAssignments(std::span<const std::string> assignments,
                                const std::string &origin);

  /// Parses the output of `toJson`, without reading any file. Errors name `origin`.
  static Config fromJson(std::string_view json, const std::string &origin = "the configuration");

  /// Applies more assignments ("key=value"). `model.from` is not read again.
  Config withAssignments(std::span<const std::string> assignments) const;
  /// Like `withAssignments`, but refuses compile-time keys. For an already compiled program.
  Config withRunTimeAssignments(std::span<const std::string> assignments) const;
  /// The same model, trained or scored on its next tokens.
  Config withoutObjective() const;
  /// The model of `distill.teacher`, on this configuration's sequences. Throws `InputError`.
  Config teacher() const;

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
  /// Returns each word once, in the order that the key table lists them, or else sorted.
  Strings operator[](TypedKey<Strings> key) const;
  // These three are empty if the key has no value.
  DataSources operator[](TypedKey<DataSources> key) const;
  NamedIntegers operator[](TypedKey<NamedIntegers> key) const;
  ParameterGroups operator[](TypedKey<ParameterGroups> key) const;

  /// Whether the value is a derived default, which `toJson` omits so that it keeps tracking other
  /// keys: `optimizer.min_lr` must still follow a later `--set optimizer.lr`.
  bool isImplied(KeyName key) const;

  /// Whether the model's keys allow this `train.seq_len`.
  bool acceptsLength(int64_t tokens) const;
  /// The size of a head of a family's queries and keys.
  int64_t headSize() const;
  /// What LoRA multiplies its adapters' products by. `lora.rank` must be set.
  double loraScale() const;

  struct Difference {
    KeyName key;
    bool compileTime;
    std::string here, there; ///< The two values, as JSON.
  };
  /// The keys whose values differ in `there`, except export-only keys like `model.eos_token_id`.
  std::vector<Difference> differences(const Config &there) const;
  /// Reads `model.from` again, and returns the keys whose values there differ from those here.
  std::vector<Difference> differencesFromSource() const;

  /// Sets a key, typically to record a choice that the user left open.
  void set(TypedKey<int64_t> key, int64_t value);
  void set(TypedKey<double> key, double value);
  void set(TypedKey<bool> key, bool value);
  void set(TypedKey<Strings> key, const Strings &words);
  /// Sets a string or a path, or a special word such as "auto" for a key of any type.
  void setText(KeyName key, std::string_view text);
  /// Resets the key to its default.
  void unset(KeyName key);

  /// Nested JSON that `load` and `fromJson` both accept.
  std::string toJson() const;
  /// Only the keys that change the compiled program, in a stable order.
  std::string compileTimeJson() const;

private:
  struct Values;
  explicit Config(std::shared_ptr<const Values> values) : values(std::move(values)) {}
  std::shared_ptr<const Values> values; ///< Immutable, so copies of a `Config` are independent.
};

} // namespace gptc
