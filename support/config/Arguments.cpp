// Splits a command line.
#include "support/config/Arguments.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/ConfigKeys.h"
#include "support/system/Files.h"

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
  const Key *key = findKeyOfOtherTools(name);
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

Arguments::Arguments(std::span<const std::string> words,
                     std::initializer_list<std::string_view> valueOptions,
                     std::initializer_list<std::string_view> flagOptions) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      others.insert(others.end(), word + 1, words.end());
      break;
    }
    if (word->size() < 2 || word->front() != '-') {
      others.push_back(*word);
      continue;
    }
    const size_t equals = word->find('=');
    const std::string name = word->substr(0, equals);
    if (std::ranges::count(flagOptions, name) != 0) {
      if (equals != std::string::npos)
        throw InputError(strFormat("option '{}' takes no value", name));
      options.emplace_back(name, "");
    } else if (std::ranges::count(valueOptions, name) == 0) {
      std::vector<std::string> known(valueOptions.begin(), valueOptions.end());
      known.insert(known.end(), flagOptions.begin(), flagOptions.end());
      const std::string value = equals != std::string::npos ? word->substr(equals + 1)
                                : word + 1 != words.end()   ? word[1]
                                                            : "VALUE";
      throw InputError(strFormat("unknown option '{}'{}", name, suggestOption(name, value, known)));
    } else if (equals != std::string::npos) {
      // The shell does not expand the `~` in `--out=~/run`.
      const std::string value = word->substr(equals + 1);
      options.emplace_back(name, name == "--prompt" ? value : expandHome(value).string());
    } else if (++word != words.end()) {
      options.emplace_back(name, *word);
    } else {
      throw InputError(strFormat("option '{}' needs a value", name));
    }
  }
}

std::vector<std::string> Arguments::values(std::string_view name) const {
  std::vector<std::string> found;
  for (const auto &[option, text] : options)
    if (option == name)
      found.push_back(text);
  return found;
}

std::optional<std::string> Arguments::value(std::string_view name) const {
  const std::vector<std::string> found = values(name);
  if (found.size() > 1)
    throw InputError(strFormat("option '{}' is given {} times; keep one", name, found.size()));
  return found.empty() ? std::nullopt : std::optional(found.front());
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
