// Caches the measured times of a trial's candidates, so that later runs make the same choice.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gptc {

/// A cache that cannot be read or written is no error here: nothing is remembered.
class TimingCache {
public:
  /// `key` describes the hardware, the problem and its `count` candidates.
  TimingCache(std::string key, size_t count);

  bool isWritable() const;
  /// Returns the cached times, or an empty vector if there are none.
  std::vector<double> recall() const;
  /// Caches the times, unless another process has already cached times for this key.
  void remember(const std::vector<double> &seconds) const;

private:
  std::string key;
  size_t count;
  std::filesystem::path file; ///< Empty if there is no cache.
};

} // namespace gptc
