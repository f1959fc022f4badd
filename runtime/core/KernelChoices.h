// The kernel implementations that the start-up trial chose. Reproducing a run bit for bit requires
// the same choices.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gptc {

struct KernelChoices {
  /// From a description of a problem and its hardware to the number of the chosen candidate.
  std::map<std::string, int64_t> byProblem;

  /// Returns no choices if the file does not exist. Throws `InputError` if it is damaged.
  static KernelChoices load(const std::filesystem::path &file);
  static KernelChoices fromJson(std::string_view text, const std::string &origin);
  std::string toJson() const;
  void save(const std::filesystem::path &file) const;
};

} // namespace gptc
