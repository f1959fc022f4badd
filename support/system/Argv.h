// Arguments and environments in the form that `exec` and `posix_spawn` take.
#pragma once

#include <string>
#include <vector>

namespace gptc {

/// A pointer into each of `strings`, and then a null pointer.
inline std::vector<char *> pointersTo(std::vector<std::string> &strings) {
  std::vector<char *> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string &each : strings)
    pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

} // namespace gptc
