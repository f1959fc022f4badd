// One launch of a kernel: its limits, its arguments and its blocks.
#pragma once

#include "runtime/emulator/Intrinsics.h"

#include <string>
#include <vector>

namespace gptc::emulator {

/// The most dynamic shared memory that a kernel can use without opting in to more.
inline constexpr size_t defaultSharedBytes = 48 << 10;

std::string nameOf(const KernelRecord &kernel);

class Grid {
public:
  /// Copies the arguments. Throws `Fault` for a launch configuration that a GPU would reject.
  Grid(const KernelRecord &kernel, dim3 blocks, dim3 threads, void *const *arguments,
       size_t sharedBytes);

  /// Runs the blocks one at a time in a shuffled order. Throws `Fault`.
  void run();

private:
  const KernelRecord *kernel;
  dim3 blocks, threads;
  size_t sharedBytes;
  std::vector<std::vector<char>> arguments;
};

} // namespace gptc::emulator
