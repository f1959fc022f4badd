// Another trainer's settings. Each must be consumed, reported as needless, or refused.
#pragma once

#include "Translation.h"

#include <set>

namespace gptc {

/// Reasons that several trainers share.
namespace because {
inline constexpr const char *compiled = "gptc always compiles, and chooses its own kernels";
inline constexpr const char *scheduled = "gptc schedules communication and lays out memory itself";
inline constexpr const char *logged = "every run writes metrics.jsonl and TensorBoard's events; "
                                      "for Weights & Biases, set 'log.wandb'";
inline constexpr const char *otherOptimizer = "the import translates only AdamW; for Muon or an "
                                              "update of your own, see docs/guide/optimizers.md";
inline constexpr const char *groupRates =
    "the import translates one rate; remove it, and give the others in 'optimizer.groups'";
inline constexpr const char *folder =
    "'gptc train --out RUN' names the run's folder, and resumes from it";
inline constexpr const char *profiled = "'gptc train --profile FILE' takes a profile";
inline constexpr const char *saved =
    "gptc's checkpoints have one format, and open under any layout";
inline constexpr const char *unused = "it has no effect with the other settings";
inline constexpr const char *recomputed = "gptc recomputes what the memory requires";
inline constexpr const char *described = "gptc goes by the model's own files";
} // namespace because

class Source {
public:
  using Json = nlohmann::json;

  /// These limits exceed what any trainer needs. They bound the time spent suggesting similar
  /// names.
  static constexpr size_t maxSettings = 4096, longestName = 256;

  explicit Source(Translation &out) : out(out) {}

  /// `shown` is the name in messages. A later value replaces an earlier one.
  void add(const std::string &name, const std::string &shown, Json value);
  /// Adds every member of `object`, flattening nested objects into dotted names.
  void addAll(const Json &object, const std::string &prefix = "");

  bool has(const std::string &name);
  /// Whether `section` has a member with a value.
  bool hasWithin(const std::string &section) const;
  std::string shown(const std::string &name) const;
  /// Returns the first of several spellings that is present, or the first spelling if none is.
  std::string either(std::initializer_list<const char *> names);

  // These getters consume a setting. A value of the wrong type is an `InputError`.
  Json take(const std::string &name); ///< Null if it is not given.
  double number(const std::string &name, double fallback);
  int64_t integer(const std::string &name, int64_t fallback, int64_t least = 0);
  int64_t count(const std::string &name, int64_t fallback) { return integer(name, fallback, 1); }
  bool flag(const std::string &name, bool fallback = false);
  std::string text(const std::string &name, const std::string &fallback = "");
  /// Returns the setting's value. If it is not in `allowed`, refuses it and returns `allowed`'s
  /// first.
  std::string choice(const std::string &name, std::initializer_list<const char *> allowed);

  // Reports the unconsumed settings that match `patterns` (space-separated globs) as needless.
  void needless(std::string_view patterns, const std::string &reason);
  /// Reports the settings without a value as needless, whatever their names.
  void passOverEmpty();
  /// Refuses the unconsumed settings that match `patterns`, unless their value is `harmless`. By
  /// default, false, 0 and empty values are harmless.
  void refuse(std::string_view patterns, const std::string &reason, const Json &harmless = {});

  /// Refuses every remaining setting, except comments and monitoring settings.
  void finish();
  /// Whether the setting was used for the configuration, and not merely found needless.
  bool isApplied(const std::string &name) const;

  Translation &out;

private:
  struct Entry {
    std::string name, shown;
    Json value;
    bool taken = false, applied = false;
  };

  Entry *find(const std::string &name);
  std::vector<Entry *> takeMatching(std::string_view patterns);
  [[noreturn]] void expected(const std::string &name, const std::string &what);

  std::vector<Entry> entries;
  std::set<std::string> known; ///< Every name that was asked for.
};

} // namespace gptc
