// The only file that includes CLI11, which is slow to compile.
#include "support/config/Arguments.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/ConfigKeys.h"
#include "support/system/Files.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

namespace gptc {

/// Returns a hint for an unknown option: gptc's equivalent if other trainers have that option, and
/// otherwise the closest known spelling.
static std::string suggestOption(const std::string &option, const std::string &value,
                                 const std::vector<std::string> &known) {
  const auto takes = [&](const char *name) { return std::ranges::count(known, name) != 0; };
  std::string name = option.substr(std::min(option.find_first_not_of('-'), option.size()));
  std::ranges::replace(name, '-', '_');
  if (name.starts_with("resume") && takes("--out"))
    return "; leave it out, since a run resumes by itself when --out names its folder";
  if ((name == "output_dir" || name == "out_dir") && takes("--out"))
    return "; did you mean '--out'?";
  if (name == "config" && takes("--set"))
    return "; name the configuration's file without it, or change its keys with --set KEY=VALUE";
  const Key *key = findKeyOfOtherTools(name);
  // Other tools count or spell these in other ways, so their values do not carry over.
  for (const KeyName other :
       KeyNames{keys::train::globalBatch, keys::data::trainOn, keys::model::quantize})
    if (key && key->name == other && takes("--set"))
      return strFormat("; write --set {}=VALUE, which is {}", key->name, key->help);
  for (const Key &each : configKeys())
    if (!key && (each.name == name || each.name.ends_with("." + name)))
      key = &each;
  if (name == "device" && (value == "cpu" || value == "cuda"))
    key = findKey(keys::target::kind);
  if (!key || !takes("--set"))
    return didYouMean(option, known);
  return strFormat(
      "; write --set {}",
      shellWord(strFormat("{}={}", key->name, value.starts_with("--") ? "VALUE" : value)));
}

/// `next` is the word after `word`, which may have been meant as its value.
[[noreturn]] static void refuseOption(const CommandSyntax &syntax, const std::string &word,
                                      const std::string &next) {
  std::vector<std::string> known(syntax.options.size());
  std::ranges::transform(syntax.options, known.begin(), &CommandOption::name);
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  throw InputError(strFormat(
      "unknown option '{}'{}", name,
      suggestOption(name, equals == std::string::npos ? next : word.substr(equals + 1), known)));
}

/// CLI11 before 2.5 does not wrap help texts, so their lines are broken here.
static std::string wrap(const std::string &text, size_t width) {
  std::istringstream words(text);
  std::string lines;
  for (std::string word; words >> word; lines += word)
    if (!lines.empty())
      lines += lines.size() - (lines.rfind('\n') + 1) + word.size() < width ? ' ' : '\n';
  return lines;
}

static void declareOptions(CLI::App &app, const CommandSyntax &syntax) {
  constexpr size_t helpWidth = 68;
  app.set_help_flag("-h,--help", "Print this help");
  for (const CommandOption &option : syntax.options) {
    const std::string help =
        wrap(option.help + (option.use == CommandOption::Repeated ? ". May be repeated" : ""),
             helpWidth);
    if (*option.value)
      app.add_option(option.name, CLI::callback_t(), help)->type_name(option.value)->take_all();
    else
      app.add_flag(option.name, help);
  }
}

std::string CommandSyntax::help(const std::string &program) const {
  CLI::App app(summary + ".", strFormat("{}{}{}{}{}", program, name.empty() ? "" : " ", name,
                                        operands.empty() ? "" : " ", operands));
  declareOptions(app, *this);
  return app.help() + details + (details.empty() ? "" : "\n");
}

CommandOption setOption() {
  return {"--set", "KEY=VALUE",
          "Override a key of the configuration. The value is JSON, or else a string. 'gptc schema' "
          "lists the keys",
          CommandOption::Repeated};
}

CommandOption forceOption() {
  return {"--force", "", "Replace a file that gptc did not write, or that was edited since"};
}

/// Turns each `NAME=VALUE` into two words, and refuses what CLI11 would misread. It would take the
/// word after `--out=$UNSET` as the folder, `--force=$UNSET` as `--force`, and `-out` as `-o ut`.
static std::vector<std::string> screenWords(const CommandSyntax &syntax,
                                            std::span<const std::string> words) {
  const auto find = [&](const std::string &name) {
    const auto option = std::ranges::find(syntax.options, name, &CommandOption::name);
    return option == syntax.options.end() ? nullptr : &*option;
  };
  std::vector<std::string> screened;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--" && syntax.takesForeignOptions)
      continue;
    if (*word == "--") {
      screened.insert(screened.end(), word, words.end());
      break;
    }
    const size_t equals = word->find('=');
    const std::string name = word->substr(0, equals);
    const CommandOption *option = find(name);
    if (!option && name.size() > 2 && (name.starts_with("-h") || find(name.substr(0, 2))))
      refuseOption(syntax, *word, "VALUE");
    if (option && !*option->value && equals != std::string::npos)
      throw InputError(strFormat("option '{}' takes no value", name));
    screened.push_back(option ? name : *word);
    if (!option || !*option->value)
      continue;
    if (equals == std::string::npos && ++word == words.end())
      throw InputError(strFormat("option '{}' needs a value", name));
    screened.push_back(equals == std::string::npos ? *word : word->substr(equals + 1));
  }
  return screened;
}

Arguments::Arguments(const CommandSyntax &syntax, std::span<const std::string> words) {
  CLI::App app;
  declareOptions(app, syntax);
  app.allow_extras();
  std::vector<std::string> reversed = screenWords(syntax, words);
  std::ranges::reverse(reversed);
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp &) {
    help = true;
    return;
  } catch (const CLI::ParseError &error) {
    throw InputError(strFormat("{}; see --help", error.what()));
  }

  for (const CommandOption &option : syntax.options) {
    const std::string name = option.name;
    const std::vector<std::string> &given = app.get_option(name)->results();
    if (given.size() > 1 && *option.value && option.use == CommandOption::Once)
      throw InputError(strFormat("option '{}' is given {} times; keep one", name, given.size()));
    for (const std::string &value : given) {
      // The shell does not expand the `~` in `--out=~/run`.
      const bool isPath = value.starts_with('~') && option.value != std::string_view("TEXT");
      options.emplace_back(name, !*option.value
                                     ? std::nullopt
                                     : std::optional(isPath ? expandHome(value).string() : value));
    }
  }
  others = app.remaining();
  const auto end = std::ranges::find(others, "--");
  for (auto word = others.begin(); word != end && !syntax.takesForeignOptions; ++word)
    if (word->size() > 1 && word->front() == '-')
      refuseOption(syntax, *word, word + 1 != end ? word[1] : "VALUE");
  if (end != others.end())
    others.erase(end);
}

std::vector<std::string> Arguments::values(std::string_view name) const {
  std::vector<std::string> found;
  for (const auto &[option, text] : options)
    if (option == name)
      found.push_back(text.value_or(""));
  return found;
}

std::optional<std::string> Arguments::value(std::string_view name) const {
  const std::vector<std::string> found = values(name);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<std::string> Arguments::optionWords(const std::vector<std::string_view> &except) const {
  std::vector<std::string> words;
  for (const auto &[name, value] : options) {
    if (std::ranges::count(except, name) != 0)
      continue;
    words.push_back(name);
    if (value)
      words.push_back(*value);
  }
  return words;
}

const std::string &Arguments::solePositional(const char *what) const {
  if (others.empty())
    throw InputError(strFormat("{} is missing; see --help", what));
  if (others.size() > 1)
    throw InputError(strFormat("unexpected argument '{}'; see --help", others[1]));
  return others.front();
}

void Arguments::requireNoPositionals() const {
  if (!others.empty())
    throw InputError(strFormat("unexpected argument '{}'; see --help", others.front()));
}

std::string Arguments::required(std::string_view name, const char *what) const {
  const std::optional<std::string> given = value(name);
  if (!given || given->empty())
    throw InputError(
        strFormat("{}{}{}", name, given ? " is empty, and must be " : " is required: ", what));
  return *given;
}

std::optional<double> Arguments::number(std::string_view name) const {
  const std::optional<std::string> text = value(name);
  if (!text)
    return std::nullopt;
  double result = 0;
  const char *end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, result);
  if (error != std::errc() || stop != end || !std::isfinite(result) || result < 0)
    throw InputError(strFormat("option '{}' needs a number from 0 up, not '{}'", name, *text));
  return result;
}

std::optional<int64_t> Arguments::count(std::string_view name) const {
  const std::optional<double> result = number(name);
  if (!result)
    return std::nullopt;
  if (*result != std::floor(*result) || *result > 0x1p53)
    throw InputError(strFormat("option '{}' needs a whole number, not '{}'", name, *value(name)));
  return static_cast<int64_t>(*result);
}

} // namespace gptc
