// Launches a generated kernel: cuts its rows into parts, runs them, and adds up their sums.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

class Threads;

/// One part of a launch.
struct Rows {
  int64_t first, end;
  float *record; ///< Where the part leaves its sums.
};

/// A generated kernel behind a uniform signature.
struct RowFunction {
  void (*run)(Rows rows, const Call &call);
  int64_t columns;
  int outputs; ///< Excludes the sums' outputs, which come after the others.
};

std::unique_ptr<Kernel> makeRowKernel(Threads &threads, RowFunction function,
                                      std::span<const RowSum> sums);

} // namespace gptc::cpu
