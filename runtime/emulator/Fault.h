// How the emulator refuses a call or reports a misbehaving kernel.
#pragma once

#include <cuda_runtime_api.h>

#include <sstream>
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

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Refuses an argument unless `condition` holds.
template <typename... Parts>
void require(bool condition, const Parts &...message) {
  if (!condition)
    throw Fault(cudaErrorInvalidValue, concat(message...));
}

} // namespace gptc::emulator
