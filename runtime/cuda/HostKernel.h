// Runs a generated CPU kernel on host threads, in stream order with the GPU's work.
#pragma once

#include "runtime/cpu/RowKernel.h"

namespace gptc::cuda {

/// The device must have an offloader. Every `Call` must first be passed to `prepare`, and the
/// arrays that it points to must outlive the offloader, because the kernel reads them
/// asynchronously.
std::unique_ptr<Kernel> createHostKernel(Device &device, cpu::RowFunction function,
                                         std::span<const RowSum> sums);

} // namespace gptc::cuda
