// The file is one JSON object.
#include "support/Tuning.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Json.h"

#include <nlohmann/json.hpp>

namespace gptc {

Tuning Tuning::load(const std::filesystem::path &file) {
  std::error_code error;
  if (!std::filesystem::exists(file, error))
    return {};
  const nlohmann::json json = parseJson(readFile(file), file, JsonComments::Refused);
  if (!json.is_object() || !std::all_of(json.begin(), json.end(), [](const auto &choice) {
        return choice.is_number_unsigned() && choice <= INT32_MAX;
      }))
    throw InputError(concat(file, ": expected an object whose values are algorithms' numbers;",
                            " delete the file to time them again"));
  return {json.get<decltype(choices)>()};
}

void Tuning::save(const std::filesystem::path &file) const {
  writeFileAtomically(file, printJson(choices, 2) + '\n');
}

} // namespace gptc
