#include "support/config/ObjectiveKeys.h"

#include "support/base/Error.h"
#include "support/config/ModelKeys.h"

namespace gptc {

/// The objective that `key` is for, or nothing.
static std::string objectiveOfKey(std::string_view key) {
  return isWithin(key, "dpo") || isWithin(key, "objective") ? "dpo"
         : isWithin(key, "distill")                         ? "distill"
                                                            : "";
}

bool isObjectiveKey(std::string_view key) {
  return key == keys::train::objective || !objectiveOfKey(key).empty();
}

void implyObjective(const Settings &stated, Settings &implied, const std::string &origin) {
  const auto word = [&](KeyName key) {
    return stated.contains(key) ? std::get<std::string>(stated.at(key)) : "";
  };
  std::string objective = word(keys::train::objective);
  for (const auto &[key, value] : stated) {
    const std::string own = objectiveOfKey(key);
    if (objective.empty())
      objective = own;
    else if (!own.empty() && own != objective)
      throw InputError(strFormat("{}: '{}' has no effect when '{}' is \"{}\"; remove one of them",
                                 origin, key, keys::train::objective, objective));
  }
  const std::string format = word(keys::data::format);
  if (!objective.empty() && !format.empty() && (objective == "dpo") != (format == "preference"))
    throw InputError(strFormat("{}: the data's format ('{}') is \"{}\", but '{}' is \"{}\"; DPO "
                               "takes preference pairs, and no other objective does",
                               origin, keys::data::format, format, keys::train::objective,
                               objective));
  implied[keys::train::objective] = objective.empty() ? "next_token" : objective;
  if (objective == "dpo")
    implied[keys::dpo::beta] = 0.1;
  if (objective != "distill")
    return;
  if (!stated.contains(keys::distill::teacher))
    throw InputError(strFormat("{}: distillation needs '{}', the model to learn from", origin,
                               keys::distill::teacher));
  implied[keys::distill::temperature] = 1.0;
  implied[keys::distill::weight] = 0.5;
}

} // namespace gptc
