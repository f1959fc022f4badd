// How the emulator refuses a call or reports a misbehaving kernel.
#pragma once

#include "support/base/Format.h"

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace gptc::emulator {

/// Never escapes the emulator: each emulated API function turns it into a status code, and the
/// library's error-string function, such as `cudaGetErrorString`, returns its message.
class Fault : public std::runtime_error {
public:
  Fault(cudaError_t status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  cudaError_t status;
};

/// Refuses an argument unless `condition` holds.
template <typename... Values>
void require(bool condition, FormatPattern<Values...> message, const Values &...values) {
  if (!condition)
    throw Fault(cudaErrorInvalidValue, strFormat(message, values...));
}

} // namespace gptc::emulator
