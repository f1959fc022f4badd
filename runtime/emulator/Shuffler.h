// Randomises every order that hardware leaves unspecified: of threads, blocks and streams.
#pragma once

#include "support/base/Random.h"

#include <cstdint>
#include <span>
#include <utility>

namespace gptc::emulator {

class Shuffler {
public:
  explicit Shuffler(uint64_t seed = 0) : state(mix64(seed)) {}

  /// Uniform on [0, count).
  uint32_t below(uint32_t count) { return (mix64(++state) >> 32) * count >> 32; }

  template <typename T>
  void shuffle(std::span<T> items) {
    for (auto count = static_cast<uint32_t>(items.size()); count > 1; --count)
      std::swap(items[count - 1], items[below(count)]);
  }

private:
  uint64_t state;
};

/// The process's one shuffler. Like the rest of the emulator, it serves one host thread.
inline Shuffler &shuffler() {
  static Shuffler instance;
  return instance;
}

} // namespace gptc::emulator
