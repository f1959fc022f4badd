#include "support/JsonFile.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"

#include <nlohmann/json.hpp>

namespace gptc {

nlohmann::json readJsonFile(const std::filesystem::path &file) {
  constexpr int64_t mostBytes = 100'000'000;
  const MappedFile mapped(file);
  if (std::ssize(mapped.bytes()) > mostBytes)
    throw InputError(concat(file, " has ", formatCount(std::ssize(mapped.bytes()), "byte"),
                            ", and the limit is ", formatCount(mostBytes)));
  return parseJson(mapped.bytes(), file, JsonComments::Refused);
}

} // namespace gptc
