// Choices that kernels make by timing. A run must repeat them to repeat its bits.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gptc {

struct Tuning {
  /// From a description of a problem and its hardware to the number of the chosen algorithm.
  std::map<std::string, int64_t> choices;

  /// No file is no choices. Throws `InputError` for a damaged one.
  static Tuning load(const std::filesystem::path &file);
  static Tuning fromJson(std::string_view text, const std::string &origin);
  std::string toJson() const;
  void save(const std::filesystem::path &file) const;
};

} // namespace gptc
