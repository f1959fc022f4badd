// Records a device's work, so that it can be replayed.
#pragma once

#include "runtime/core/Device.h"

#include <exception>

namespace gptc {

/// Records what `work` queues, without running it. Returns null if the device cannot record.
template <typename Work>
std::unique_ptr<Recording> record(Device &device, const Work &work) {
  if (!device.beginRecording())
    return nullptr;
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception &) {
    failure = std::current_exception(); // Even a failed recording must be ended.
  }
  std::unique_ptr<Recording> recording = device.endRecording();
  if (failure)
    std::rethrow_exception(failure);
  return recording;
}

} // namespace gptc
