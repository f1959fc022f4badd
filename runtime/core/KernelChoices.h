// The kernels that the start-up trial chose. A run must repeat them to repeat its bits.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gptc {

struct KernelChoices {
  /// From a description of a problem and its hardware to the number of the chosen candidate.
  std::map<std::string, int64_t> byProblem;

  /// No file is no choices. Throws `InputError` for a damaged one.
  static KernelChoices load(const std::filesystem::path &file);
  static KernelChoices fromJson(std::string_view text, const std::string &origin);
  std::string toJson() const;
  void save(const std::filesystem::path &file) const;
};

} // namespace gptc
