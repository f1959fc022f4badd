// The configuration that an import is making, and its report.
#pragma once

#include "support/config/Settings.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <ostream>
#include <span>

namespace gptc {

class Translation {
public:
  using Json = nlohmann::json;

  /// `assignments` are those of `--set`, which win over whatever is `set`.
  Translation(std::span<const std::string> assignments, std::optional<int64_t> devices,
              std::vector<std::string> ignored = {});

  /// Whether `--ignore` names the setting, with or without its dashes.
  bool ignores(const std::string &name) const;

  /// The text of the other trainer's file, which must not be empty.
  static std::string read(const std::filesystem::path &file);

  /// Null leaves the key to gptc's default.
  void set(const std::string &key, const Json &value);
  void offload(const std::string &what);
  /// A scale that never falls, and rises only after more steps than any run has.
  void fixLossScale(double scale);
  void setLlama3Scaling(double factor);
  /// What `--set` gave a key, or null.
  Json given(const std::string &key) const;
  /// For a number from which the importer derives others.
  double givenOr(const std::string &key, double fallback) const;
  /// As `given`, for a value that the importer is to convert and `set` itself.
  Json claim(const std::string &key);
  bool isGivenModel() const;

  bool knowsDevices() const { return !given("target.devices").is_null(); }
  int64_t devices() const;
  /// The devices over the `others` that each copy of the model takes; `why` names those.
  int64_t dataRanks(int64_t others, const std::string &why) const;
  /// Warns if the global batch rests on a count of devices that nobody gave.
  void noteBatchFollowsDevices();
  /// The same steps without such ranks, for `names` that ask for `ranks` of a `kind` that gptc
  /// lacks.
  void noteMissingParallelism(const std::string &name, int64_t ranks, const char *kind);

  void noteNeedless(const std::string &name, const std::string &reason);
  void warn(const std::string &text) { warnings.push_back(text); }
  void refuse(const std::string &text) { refusals.push_back(text); }
  /// Refuses unless `--set` gives the key.
  void demand(const std::string &key, const std::string &because);

  /// Writes the report, and returns the configuration's text. Throws `InputError` if anything was
  /// refused, or the result is not valid.
  std::string finish(std::ostream &report);

private:
  Settings merge();
  void fitMicroBatch(Settings &all);

  Settings settings, assigned;
  std::vector<std::string> ignored;
  Json offloads = Json::array();
  bool losesLayout = false; ///< The source has a kind of parallelism that gptc lacks.
  std::vector<std::pair<std::string, std::vector<std::string>>> needless; ///< By reason.
  std::vector<std::string> warnings, refusals;
};

} // namespace gptc
