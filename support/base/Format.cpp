// Formats numbers and lists for people to read.
#define FMT_HEADER_ONLY // Executables need not link {fmt}; emitted folders need only its headers.
#include "support/base/Format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <fmt/format.h>

namespace gptc {

std::string detail::formatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void detail::printArguments(std::FILE *stream, fmt::string_view pattern,
                            fmt::format_args arguments) {
  fmt::memory_buffer text;
  fmt::vformat_to(fmt::appender(text), pattern, arguments);
  std::fwrite(text.data(), 1, text.size(), stream);
}

std::string formatBytes(int64_t bytes) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; std::abs(value) >= 1023.95; ++unit)
    value /= 1024;
  return strFormat("{:.{}f} {}", value, unit == 0 ? 0 : 1, units[unit]);
}

std::optional<double> parseBytes(const std::string &text) {
  static constexpr std::pair<std::string_view, double> units[] = {
      {"B", 1},     {"kB", 1e3},     {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
      {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  double number = 0;
  std::string_view unit = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  if (unit.starts_with(' '))
    unit.remove_prefix(1);
  for (const auto &[name, bytes] : units)
    if (unit == name)
      return std::floor(number * bytes);
  return std::nullopt;
}

std::string formatCount(int64_t count) {
  std::string text = std::to_string(count);
  const int64_t firstDigit = count < 0 ? 1 : 0;
  for (int64_t place = std::ssize(text) - 3; place > firstDigit; place -= 3)
    text.insert(place, 1, ',');
  return text;
}

std::string formatCount(int64_t count, std::string_view noun) {
  return strFormat("{} {}{}", formatCount(count), noun, count == 1 ? "" : "s");
}

std::string formatDuration(double seconds) {
  const auto whole = static_cast<unsigned>(std::lround(std::clamp(seconds, 0.0, 2e9)));
  if (seconds < 0.99995)
    return strFormat("{:.1f} ms", seconds * 1e3);
  if (seconds < 59.95)
    return strFormat("{:.1f} s", seconds);
  if (whole < 3600)
    return strFormat("{}m {:02}s", whole / 60, whole % 60);
  if (whole < 86400)
    return strFormat("{}h {:02}m", whole / 3600, whole / 60 % 60);
  return strFormat("{}d {:02}h", whole / 86400, whole / 3600 % 24);
}

std::string formatShape(const std::vector<int64_t> &shape) {
  std::vector<std::string> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), [](int64_t size) { return std::to_string(size); });
  return strFormat("[{}]", join(sizes, ", "));
}

std::string shellWord(std::string_view word) {
  const auto isPlain = [](unsigned char each) {
    return std::isalnum(each) || std::string_view("_-+=.,/").find(each) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, isPlain))
    return std::string(word);
  std::string quoted = "'";
  for (const char each : word)
    quoted += each == '\'' ? R"('\'')" : std::string(1, each);
  return quoted + "'";
}

std::string join(const std::vector<std::string> &items, std::string_view separator) {
  std::string text;
  for (const std::string &item : items)
    text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

} // namespace gptc
