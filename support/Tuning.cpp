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
  return fromJson(readFile(file), file);
}

Tuning Tuning::fromJson(std::string_view text, const std::string &origin) {
  const nlohmann::json json = parseJson(text, origin, JsonComments::Refused);
  if (!json.is_object() || !std::all_of(json.begin(), json.end(), [](const auto &choice) {
        return choice.is_number_unsigned() && choice <= INT32_MAX;
      }))
    throw InputError(concat(origin, ": expected an object whose values are algorithms' numbers;",
                            " delete the file to time them again"));
  return {json.get<decltype(choices)>()};
}

std::string Tuning::toJson() const { return printJson(choices, 2) + '\n'; }

void Tuning::save(const std::filesystem::path &file) const { writeFileAtomically(file, toJson()); }

} // namespace gptc
