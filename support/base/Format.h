// Formats numbers and lists for people to read.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fmt/core.h>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace gptc {

/// "512 B", "12.3 MiB".
std::string formatBytes(int64_t bytes);
/// Parses "24GiB" or "1.5 GB", rounded down to whole bytes. Returns nullopt for an unknown unit.
std::optional<double> parseBytes(const std::string &text);
/// "1,003,854". Does not allocate below 10^12, thanks to the small-string optimization.
std::string formatCount(int64_t count);
/// "1 step", "2,000 steps".
std::string formatCount(int64_t count, std::string_view noun);
/// "35.2 ms", "4.1 s", "3m 05s", "2h 10m", "3d 04h". Allocates nothing.
std::string formatDuration(double seconds);
/// "[65, 128]".
std::string formatShape(const std::vector<int64_t> &shape);
/// Quotes `word` for a shell, if it needs quoting.
std::string shellWord(std::string_view word);

std::string join(const std::vector<std::string> &items, std::string_view separator);

namespace detail {
/// Converts what {fmt} cannot format: paths, enums, pointers, and other libraries' string views.
template <typename T>
decltype(auto) printable(const T &value) {
  if constexpr (std::is_same_v<T, std::filesystem::path>)
    return value.native();
  else if constexpr (std::is_convertible_v<const T &, std::string_view>)
    return std::string_view(value);
  else if constexpr (std::is_enum_v<T>)
    return static_cast<int64_t>(value);
  else if constexpr (std::is_pointer_v<T>)
    return static_cast<const void *>(value);
  else
    return value;
}

template <typename Pattern>
fmt::string_view textOf(const Pattern &pattern) {
#if FMT_VERSION >= 100000 // Debian 12 has {fmt} 9, and version 12 deprecates the conversion.
  return pattern.get();
#else
  return pattern;
#endif
}

// These wrap {fmt}, so that only Format.cpp compiles its implementation.
std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments);
void printArguments(std::FILE *stream, fmt::string_view pattern, fmt::format_args arguments);
} // namespace detail

/// A pattern that is checked against the values' types at compile time.
template <typename... Values>
using FormatPattern =
    fmt::format_string<decltype(detail::printable(std::declval<const Values &>()))...>;

/// `fmt::format`, which also takes paths and prints them without quotes. Write `{:g}` for a number
/// that a person is to read, since `{}` gives all of its digits.
template <typename... Values>
std::string strFormat(FormatPattern<Values...> pattern, const Values &...values) {
  return [&](const auto &...each) {
    return detail::formatArguments(detail::textOf(pattern), fmt::make_format_args(each...));
  }(detail::printable(values)...);
}

/// Writes what `strFormat` would return. A line of usual length allocates nothing, and a failed
/// write only sets the stream's error flag.
template <typename... Values>
void printTo(std::FILE *stream, FormatPattern<Values...> pattern, const Values &...values) {
  [&](const auto &...each) {
    detail::printArguments(stream, detail::textOf(pattern), fmt::make_format_args(each...));
  }(detail::printable(values)...);
}

/// Formats one line of a report, padding the label so that the texts align.
inline std::string labelled(std::string_view label, std::string_view text) {
  return strFormat("{:<12}{}\n", label, text);
}

} // namespace gptc
