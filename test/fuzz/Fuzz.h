// Each *Target.cpp here describes one reader. The same description drives a seeded property test,
// under the sanitizers, and libFuzzer.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

struct FuzzTarget {
  const char *name; ///< Letters only.
  /// Small valid inputs, from which the others are derived. `folder` is empty, for scratch files.
  std::vector<std::string> (*seeds)(const std::filesystem::path &folder);
  /// Reads all of one input. It may throw `InputError`, but not for a seed. Anything else that is
  /// thrown is a failure, as is a `require` that does not hold.
  void (*read)(std::string_view bytes, const std::filesystem::path &folder);
  /// Whether every proper prefix of a seed must be refused.
  bool refusesTruncation;
};

/// Call it to initialise a static variable.
bool registerFuzzTarget(const FuzzTarget &target);
const std::vector<FuzzTarget> &fuzzTargets();

/// Replaces `file`, and returns its path.
std::filesystem::path writeInput(const std::filesystem::path &file, std::string_view bytes);

/// For what must be true of any input that was accepted.
void require(bool holds, const char *property);

} // namespace gptc
