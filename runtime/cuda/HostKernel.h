// Runs a generated CPU kernel on the host's threads, in the order of a GPU's streams.
#pragma once

#include "runtime/cpu/RowKernel.h"

namespace gptc::cuda {

/// The device must have an offloader. Every call must be prepared, and the tables that it points to
/// must outlive the offloader, because the kernel reads them when it runs.
std::unique_ptr<Kernel> createHostKernel(Device &device, cpu::RowFunction function,
                                         std::span<const RowSum> sums);

} // namespace gptc::cuda
