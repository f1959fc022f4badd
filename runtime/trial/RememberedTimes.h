// The times of a trial's candidates, which the cache keeps so that later runs choose alike.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gptc {

/// A cache that cannot be read or written is no error here: nothing is remembered.
class RememberedTimes {
public:
  /// `key` describes the hardware, the problem and its `count` candidates.
  RememberedTimes(std::string key, size_t count);

  bool isWritable() const;
  /// Empty if there are none.
  std::vector<double> recall() const;
  /// The first process to do this wins.
  void remember(const std::vector<double> &seconds) const;

private:
  std::string key;
  size_t count;
  std::filesystem::path file; ///< Empty if there is no cache.
};

} // namespace gptc
