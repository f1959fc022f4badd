#include "support/system/JsonFile.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <nlohmann/json.hpp>

namespace gptc {

nlohmann::json readJsonFile(const std::filesystem::path &file) {
  constexpr int64_t maxBytes = 100'000'000;
  const MappedFile mapped(file);
  if (std::ssize(mapped.bytes()) > maxBytes)
    throw InputError(strFormat("{} has {}, and the limit is {}", file,
                               formatCount(std::ssize(mapped.bytes()), "byte"),
                               formatCount(maxBytes)));
  return parseJson(mapped.bytes(), file, JsonComments::Refused);
}

} // namespace gptc
