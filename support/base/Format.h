// Numbers and lists as people read them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iomanip>
#include <optional>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

namespace gptc {

/// "512 B", "12.3 MiB".
std::string formatBytes(int64_t bytes);
/// Reads "24GiB" or "1.5 GB", rounded down to whole bytes. Nothing if the unit is unknown.
std::optional<double> parseBytes(const std::string &text);
/// "1,003,854". Allocates nothing below 10^12, which fits a short string.
std::string formatCount(int64_t count);
/// "1 step", "2,000 steps".
std::string formatCount(int64_t count, std::string_view noun);
/// "35.2 ms", "4.1 s", "3m 05s", "2h 10m", "3d 04h". Allocates nothing.
std::string formatDuration(double seconds);
/// "[65, 128]".
std::string formatShape(const std::vector<int64_t> &shape);
/// The word as it must be typed into a shell.
std::string shellWord(std::string_view word);

std::string join(const std::vector<std::string> &items, std::string_view separator);

/// The parts as a stream prints them, but for paths, which get no quotes.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  const auto print = [&stream]<typename Part>(const Part &part) {
    if constexpr (std::is_same_v<Part, std::filesystem::path>)
      stream << part.native();
    else
      stream << part;
  };
  (print(parts), ...);
  return stream.str();
}

/// A line of a report, whose labels make a column.
template <typename... Parts>
std::string labelled(std::string_view label, const Parts &...parts) {
  return concat(std::left, std::setw(12), label, parts..., "\n");
}

} // namespace gptc
