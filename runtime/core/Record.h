// Records a device's work, so that it can be replayed.
#pragma once

#include "runtime/core/Device.h"

#include <exception>

namespace gptc {

/// What `work` queues, which does not run now. Null if the device cannot record.
template <typename Work>
std::unique_ptr<Recording> record(Device &device, const Work &work) {
  if (!device.beginRecording())
    return nullptr;
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception &) {
    failure = std::current_exception(); // Even a spoilt recording must be ended.
  }
  std::unique_ptr<Recording> recording = device.endRecording();
  if (failure)
    std::rethrow_exception(failure);
  return recording;
}

} // namespace gptc
