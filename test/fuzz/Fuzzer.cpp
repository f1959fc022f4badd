// libFuzzer's entry points. GPTC_FUZZ_TARGET names the reader, whose seeds are written to the
// corpus folder, the last argument. Without the variable, the readers are listed.
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "test/fuzz/Fuzz.h"

#include <cstdlib>
#include <iostream>

namespace fs = std::filesystem;

static const gptc::FuzzTarget *target;
static fs::path scratch;

// MLIR's libraries are not instrumented, so they would not lift what its headers have poisoned.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

// NOLINTNEXTLINE(readability-non-const-parameter,readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  const char *name = std::getenv("GPTC_FUZZ_TARGET");
  for (const gptc::FuzzTarget &each : gptc::fuzzTargets()) {
    if (!name)
      std::cout << each.name << "\n";
    else if (std::string_view(name) == each.name)
      target = &each;
  }
  if (!target)
    std::exit(name ? 2 : 0);
  const fs::path corpus = (*argv)[*argc - 1];
  scratch = gptc::strFormat("{}.scratch", corpus);
  fs::remove_all(scratch);
  fs::create_directories(scratch);
  int index = 0;
  for (const std::string &seed : target->seeds(scratch))
    if (fs::is_directory(corpus))
      gptc::writeInput(corpus / gptc::strFormat("seed-{}", index++), seed);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    target->read({reinterpret_cast<const char *>(data), size}, scratch);
  } catch (const gptc::InputError &) { // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
