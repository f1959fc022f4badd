// Compares a configuration with another, or with its source model's.
#include "support/base/Crc32c.h"
#include "support/base/Format.h"
#include "support/config/ConfigRules.h"

#include <algorithm>
#include <sstream>

namespace gptc {

/// Describes a graph by a checksum of its source that ignores comments and white space.
static std::string summarizeGraph(const SettingValue &source) {
  if (isNull(source))
    return "null";
  std::string code;
  std::istringstream lines(std::get<std::string>(source));
  for (std::string line; std::getline(lines, line);)
    code += line.substr(0, line.find("//"));
  std::erase_if(code, [](unsigned char each) { return std::isspace(each); });
  return strFormat("a graph with checksum {:x}", crc32c(code));
}

/// The graph whose text `key` holds, or null.
static const keys::GraphKeys *graphWithSource(std::string_view key) {
  const auto *found = std::ranges::find(keys::allGraphs, key, &keys::GraphKeys::source);
  return found == std::end(keys::allGraphs) ? nullptr : found;
}

static bool differ(std::string_view key, const SettingValue &mine, const SettingValue &theirs) {
  return graphWithSource(key) ? summarizeGraph(mine) != summarizeGraph(theirs) : mine != theirs;
}

/// A graph is identified by its source text, not by its file's path.
static Config::Difference describeDifference(KeyName key, bool compileTime,
                                             const SettingValue &mine, const SettingValue &theirs) {
  if (const keys::GraphKeys *graph = graphWithSource(key))
    return {graph->file, compileTime, summarizeGraph(mine), summarizeGraph(theirs)};
  if (key == keys::distill::teacherModel)
    return {key, compileTime, isNull(mine) ? "null" : "a teacher of another shape",
            isNull(theirs) ? "null" : "a teacher of one shape"};
  return {key, compileTime, printValue(mine), printValue(theirs)};
}

std::vector<Config::Difference> Config::differences(const Config &there) const {
  std::vector<Difference> found;
  for (const Key &key : configKeys()) {
    const SettingValue &mine = (*values)[key.name], &theirs = (*there.values)[key.name];
    if (!isGraphFile(key.name) && differ(key.name, mine, theirs) &&
        values->phaseOf(key.name) != Phase::Export)
      found.push_back(describeDifference(key.name, key.phase == Phase::Compile, mine, theirs));
  }
  return found;
}

std::vector<Config::Difference> Config::differencesFromSource() const {
  std::vector<Difference> found;
  const Layer source = modelLayer((*this)[keys::model::from], has(keys::model::graph));
  // A custom graph may load a built-in family's weights, but shares no keys with that family.
  if (has(keys::model::graph) && isNull(topValue({&source, 1}, keys::model::graph)))
    return found;
  for (const auto &[key, theirs] : checkLayer(source, values->family()))
    if (const SettingValue &mine = (*values)[key];
        !isGraphFile(key) && !isNull(theirs) && differ(key, mine, theirs))
      found.push_back(describeDifference(findKey(key)->name, true, mine, theirs));
  return found;
}

} // namespace gptc
