// An incremental 64-bit hash. It is not cryptographic.
#pragma once

#include "support/base/Random.h"

#include <string_view>

namespace gptc {

class Digest {
public:
  Digest &add(uint64_t number) {
    state = mix64(state + number + 1);
    return *this;
  }
  Digest &add(std::string_view bytes) {
    for (const char byte : bytes)
      add(static_cast<uint8_t>(byte));
    return add(bytes.size());
  }

  uint64_t value() const { return state; }

private:
  uint64_t state = 0;
};

} // namespace gptc
