// The file is one JSON object.
#include "runtime/core/KernelChoices.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Files.h"

#include <nlohmann/json.hpp>

namespace gptc {

KernelChoices KernelChoices::load(const std::filesystem::path &file) {
  std::error_code error;
  if (!std::filesystem::exists(file, error))
    return {};
  return fromJson(readFile(file), file);
}

KernelChoices KernelChoices::fromJson(std::string_view text, const std::string &origin) {
  const nlohmann::json json = parseJson(text, origin, JsonComments::Refused);
  if (!json.is_object() || !std::all_of(json.begin(), json.end(), [](const auto &choice) {
        return choice.is_number_unsigned() && choice <= INT32_MAX;
      }))
    throw InputError(strFormat("{}: expected an object whose values are algorithms' numbers; "
                               "delete the file to choose them again",
                               origin));
  return {json.get<decltype(byProblem)>()};
}

std::string KernelChoices::toJson() const { return printJson(byProblem, 2) + '\n'; }

void KernelChoices::save(const std::filesystem::path &file) const {
  writeFileAtomically(file, toJson());
}

} // namespace gptc
