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

  /// `assignments` come from `--set`, and override any value passed to `set`.
  Translation(std::span<const std::string> assignments, std::optional<int64_t> devices,
              std::vector<std::string> ignored = {});

  /// Whether `--ignore` names the setting, with or without its dashes.
  bool ignores(const std::string &name) const;

  /// The text of the other trainer's file, which must not be empty.
  static std::string read(const std::filesystem::path &file);

  /// Null leaves the key to gptc's default.
  void set(const std::string &key, const Json &value);
  /// Writes a null, for a key whose default is not "none".
  void setNull(const std::string &key) { settings[key] = {}; }
  void offload(const std::string &what);
  /// Makes the loss scale constant: it never falls, and its growth window is longer than any run.
  void fixLossScale(double scale);
  void setLlama3Scaling(double factor);
  /// What `--set` gave a key, or null.
  Json given(const std::string &key) const;
  /// The number that `--set` gave `key`, or `fallback`. For values from which others are derived.
  double givenOr(const std::string &key, double fallback) const;
  /// Returns and removes the value that `--set` gave `key`, for the importer to convert and `set`.
  Json claim(const std::string &key);
  /// What `--set` gave a key, or else what it was `set` to, or null.
  Json current(const std::string &key) const;
  bool isGivenModel() const;
  /// `written` itself if it is a path. For a hub name, fetches all but the weights; if that fails,
  /// warns once and returns nothing.
  std::optional<std::filesystem::path> findFolder(const std::string &written);

  bool knowsDevices() const { return !given("target.devices").is_null(); }
  int64_t devices() const;
  /// The number of data-parallel ranks, given that each model replica takes `others` devices. `why`
  /// describes those devices in the error message.
  int64_t dataRanks(int64_t others, const std::string &why) const;
  /// Warns if the global batch depends on a device count that the user did not give.
  void noteBatchFollowsDevices(int64_t assumed = 1);
  /// Sets a key of `parallel`, such as `context`, if the source uses it. Otherwise it stays `auto`.
  void setAxis(const std::string &axis, int64_t ranks);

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
  /// `all` in a form that can be validated without the hub. Any model stands in for one that could
  /// not be fetched.
  Settings checkable(Settings all);

  Settings settings, assigned;
  std::vector<std::string> ignored;
  std::map<std::string, std::optional<std::filesystem::path>> hubFolders;
  Json offloads = Json::array();
  std::vector<std::pair<std::string, std::vector<std::string>>> needless; ///< By reason.
  std::vector<std::string> warnings, refusals;
};

} // namespace gptc
