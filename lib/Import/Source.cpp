#include "Source.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"

#include <cmath>
#include <fnmatch.h>
#include <sstream>

namespace gptc {

using Json = nlohmann::json;

/// Also parses strings, since every value on a command line is a string.
static std::optional<double> asNumber(const Json &value) {
  if (value.is_number())
    return value.get<double>();
  if (!value.is_string() || value.get_ref<const std::string &>().empty())
    return std::nullopt;
  char *end = nullptr;
  const double number = std::strtod(value.get_ref<const std::string &>().c_str(), &end);
  return *end == '\0' && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

static std::optional<bool> asFlag(const Json &value) {
  if (value == true || value == "True" || value == "true" || asNumber(value) == 1)
    return true;
  if (value == false || value == "False" || value == "false" || asNumber(value) == 0)
    return false;
  return std::nullopt;
}

static bool isHarmless(const Json &value, const Json &harmless) {
  if (harmless.is_null()) {
    // The JSON library's `empty()` is false for every string, even "".
    const bool empty = value.is_string() ? value.get<std::string>().empty() : value.empty();
    return empty || asFlag(value) == false;
  }
  return value == harmless || (harmless.is_number() && asNumber(value) == harmless.get<double>());
}

void Source::add(const std::string &name, const std::string &shown, Json value) {
  if (name.size() > longestName)
    throw InputError(strFormat("the setting that starts '{}' has more than {} bytes in its name; "
                               "check that this is the right file",
                               name.substr(0, 40), longestName));
  if (entries.size() == maxSettings)
    throw InputError(strFormat("there are more than {}; check that this is the right file",
                               formatCount(maxSettings, "setting")));
  if (out.ignores(name))
    return out.noteNeedless(shown, "--ignore names it");
  if (const auto old = std::ranges::find(entries, name, &Entry::name); old != entries.end())
    *old = {name, shown, std::move(value)};
  else
    entries.push_back({name, shown, std::move(value)});
}

void Source::addAll(const Json &object, const std::string &prefix) {
  for (const auto &[key, value] : object.items()) {
    if (value.is_object() && prefix.size() + key.size() <= longestName)
      addAll(value, strFormat("{}{}.", prefix, key));
    else
      add(prefix + key, prefix + key, value);
  }
}

Source::Entry *Source::find(const std::string &name) {
  known.insert(name);
  const auto entry = std::ranges::find(entries, name, &Entry::name);
  return entry == entries.end() ? nullptr : &*entry;
}

bool Source::has(const std::string &name) {
  const Entry *entry = find(name);
  return entry && !entry->value.is_null();
}

bool Source::hasWithin(const std::string &section) const {
  return std::ranges::any_of(entries, [&](const Entry &entry) {
    return entry.name.starts_with(section + ".") && !entry.value.is_null();
  });
}

std::string Source::shown(const std::string &name) const {
  const auto entry = std::ranges::find(entries, name, &Entry::name);
  return entry == entries.end() ? name : entry->shown;
}

std::string Source::either(std::initializer_list<const char *> names) {
  const char *first = nullptr;
  for (const char *name : names) {
    if (!has(name))
      continue;
    if (!first)
      first = name;
    else if (take(name) != find(first)->value)
      out.refuse(strFormat("{} and {} disagree; keep one", shown(first), shown(name)));
  }
  return first ? first : *names.begin();
}

Json Source::take(const std::string &name) {
  Entry *entry = find(name);
  if (!entry)
    return {};
  entry->taken = entry->applied = true;
  return entry->value;
}

void Source::expected(const std::string &name, const std::string &what) {
  const Json value = take(name);
  if (value.is_object())
    throw InputError(strFormat(
        "{} is {}, which is neither data nor arithmetic, and gptc runs no code; write {} there",
        shown(name), value.value("code", ""), what));
  throw InputError(strFormat("{} must be {}, not {}", shown(name), what,
                             value == true ? "true or nothing" : printJson(value).substr(0, 200)));
}

double Source::number(const std::string &name, double fallback) {
  const Json value = take(name);
  const std::optional<double> result = value.is_null() ? fallback : asNumber(value);
  if (!result || (*result < 0 && !value.is_null()))
    expected(name, "a number from 0 up");
  return *result;
}

int64_t Source::integer(const std::string &name, int64_t fallback, int64_t least) {
  const Json value = take(name);
  if (value.is_null())
    return fallback;
  const std::optional<double> result = asNumber(value);
  if (!result || *result != std::floor(*result) || *result < static_cast<double>(least) ||
      *result > INT32_MAX)
    expected(name, strFormat("an integer from {} to {}", least, formatCount(INT32_MAX)));
  return static_cast<int64_t>(*result);
}

bool Source::flag(const std::string &name, bool fallback) {
  const Json value = take(name);
  const std::optional<bool> result = value.is_null() ? fallback : asFlag(value);
  if (!result)
    expected(name, "true or false");
  return *result;
}

std::string Source::text(const std::string &name, const std::string &fallback) {
  const Json value = take(name);
  if (!value.is_null() && !value.is_string())
    expected(name, "one string");
  return value.is_null() ? fallback : value.get<std::string>();
}

std::string Source::choice(const std::string &name, std::initializer_list<const char *> allowed) {
  const std::vector<std::string> words(allowed.begin(), allowed.end());
  std::string word = text(name, words.front());
  if (std::ranges::count(words, word) != 0)
    return word;
  out.refuse(strFormat("{} is '{}', and the import takes only {}{}", shown(name), word,
                       join(words, ", "), didYouMean(word, words)));
  return words.front();
}

std::vector<Source::Entry *> Source::takeMatching(std::string_view patterns) {
  std::vector<Entry *> found;
  std::istringstream words{std::string(patterns)};
  for (std::string pattern; words >> pattern;) {
    if (pattern.find('*') == std::string::npos)
      known.insert(pattern);
    for (Entry &entry : entries)
      if (::fnmatch(pattern.c_str(), entry.name.c_str(), 0) == 0 &&
          !std::exchange(entry.taken, true))
        found.push_back(&entry);
  }
  return found;
}

void Source::needless(std::string_view patterns, const std::string &reason) {
  for (const Entry *entry : takeMatching(patterns))
    out.noteNeedless(entry->shown, reason);
}

void Source::passOverEmpty() {
  for (Entry &entry : entries)
    if (entry.value.is_null() && !std::exchange(entry.taken, true))
      out.noteNeedless(entry.shown, "it asks for nothing");
}

void Source::refuse(std::string_view patterns, const std::string &reason, const Json &harmless) {
  for (const Entry *entry : takeMatching(patterns)) {
    if (entry->value.is_null() || isHarmless(entry->value, harmless))
      out.noteNeedless(entry->shown, "it asks for nothing");
    else
      out.refuse(strFormat("{} would change the training: {}", entry->shown, reason));
  }
}

bool Source::isApplied(const std::string &name) const {
  const auto entry = std::ranges::find(entries, name, &Entry::name);
  return entry != entries.end() && entry->applied;
}

void Source::finish() {
  needless("_* *._* comment *.comment comments description $schema #* //*", "it is a comment");
  for (const char *tool :
       {"wandb", "tensorboard", "mlflow", "comet", "neptune", "clearml", "swanlab"})
    needless(strFormat("*{}*", tool), because::logged);
  needless("monitor_config.*", because::logged);

  constexpr int maxNamed = 20;
  int unknown = 0;
  for (const Entry &entry : entries) {
    if (entry.taken || ++unknown > maxNamed)
      continue;
    const std::string name =
        entry.name.substr(std::min(entry.name.find_first_not_of('-'), entry.name.size()));
    out.refuse(strFormat(
        "{} is unknown to gptc, and might change the training; if it does not, add --ignore {}{}",
        entry.shown, shellWord(name), didYouMean(entry.name, {known.begin(), known.end()})));
  }
  if (unknown > maxNamed)
    out.refuse(strFormat("and {} more are unknown", formatCount(unknown - maxNamed)));
}

} // namespace gptc
