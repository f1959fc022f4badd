// A command line, split into options and positional words.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gptc {

/// Options are spelled with their dashes. A value is the next word, whatever it starts with, or
/// follows `=`. Everything after `--` is positional. Mistakes throw `InputError`.
class Arguments {
public:
  Arguments(std::span<const std::string> words,
            std::initializer_list<std::string_view> valueOptions,
            std::initializer_list<std::string_view> flagOptions);

  const std::vector<std::string> &positionals() const { return others; }
  /// Returns the only positional argument. `what` describes it in the error if it is missing.
  const std::string &solePositional(const char *what) const;
  void requireNoPositionals() const;
  /// The value of an option that may be given once.
  std::optional<std::string> value(std::string_view name) const;
  /// The value of an option that must be given once, and must not be empty.
  std::string required(std::string_view name, const char *what) const;
  /// The value of a single-use option, parsed as a finite, non-negative number.
  std::optional<double> number(std::string_view name) const;
  /// The value of a single-use option, parsed as a non-negative integer.
  std::optional<int64_t> count(std::string_view name) const;
  /// The values of an option that may be repeated, in order.
  std::vector<std::string> values(std::string_view name) const;
  bool flag(std::string_view name) const { return !values(name).empty(); }

private:
  std::vector<std::pair<std::string, std::string>> options;
  std::vector<std::string> others;
};

} // namespace gptc
