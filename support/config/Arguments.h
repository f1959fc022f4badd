// Command lines. A command declares its options once, and CLI11 parses them and prints their help.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gptc {

struct CommandOption {
  enum Use { Once, Repeated };

  const char *name;  ///< With its dashes.
  const char *value; ///< What the help calls the value, such as "FILE". Empty for a flag.
  std::string help;
  Use use = Once;
};

struct CommandSyntax {
  std::string name;
  std::string operands; ///< For the help's usage line, such as "CONFIG --out RUN".
  std::string summary;
  std::vector<CommandOption> options = {};
  std::string details = {}; ///< Ends the help.
  /// Whether unknown options are another program's, and so count as positional words.
  bool takesForeignOptions = false;

  /// The text of `--help`. `program` is the word before the command's name.
  std::string help(const std::string &program) const;
};

/// `--set`, `--force` and the exit statuses, as several commands describe them.
CommandOption setOption();
CommandOption forceOption();
inline constexpr const char *exitStatusHelp = "Exit status: 0 done, 1 failed while running, 2 bad "
                                              "input, 75 stopped early with a checkpoint saved.";

/// A parsed command line. A value is the next word, whatever it starts with, or follows `=`.
/// Everything after `--` is positional. Mistakes throw `InputError`.
class Arguments {
public:
  Arguments(const CommandSyntax &syntax, std::span<const std::string> words);

  /// Whether `--help` was given. Nothing else has been read then.
  bool asksForHelp() const { return help; }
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
  /// The given options as words again, for another process, without those named in `except`.
  std::vector<std::string> optionWords(const std::vector<std::string_view> &except) const;

private:
  bool help = false;
  std::vector<std::pair<std::string, std::optional<std::string>>> options; ///< A flag has no value.
  std::vector<std::string> others;
};

} // namespace gptc
