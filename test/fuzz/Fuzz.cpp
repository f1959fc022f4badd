#include "test/fuzz/Fuzz.h"

#include "support/system/Files.h"

#include <stdexcept>

namespace gptc {

static std::vector<FuzzTarget> &registry() {
  static std::vector<FuzzTarget> targets;
  return targets;
}

bool registerFuzzTarget(const FuzzTarget &target) {
  registry().push_back(target);
  return true;
}

const std::vector<FuzzTarget> &fuzzTargets() { return registry(); }

std::filesystem::path writeInput(const std::filesystem::path &file, std::string_view bytes) {
  std::filesystem::remove(file); // Truncating instead would make ext4 wait for the disk.
  OutputFile(file).write(bytes);
  return file;
}

void require(bool holds, const char *property) {
  if (!holds)
    throw std::logic_error(property);
}

} // namespace gptc
