// The host side of a generated kernel: its grid, its arguments, and the last step of its sums.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

#include <initializer_list>

namespace gptc::cuda {

/// The first parameter of every generated kernel.
struct Rows {
  int64_t count;
  float *records; ///< The partial sums: one record for each block.
  int64_t recordFloats;
  int sharedSteps; ///< How many steps of a `HeldRow` fit in shared memory.
};

/// The argument of the kernel that adds the blocks' records into one `RowSum`'s output.
struct AddPartsArguments {
  /// A block takes `side` columns, and divides the records among `side` threads per column.
  static constexpr int side = 16, threads = side * side;

  const float *records; ///< Points to this sum's partial sums in the first record.
  int64_t recordFloats;
  int parts;
  RowSum sum;
  float *output;
};

enum class ParameterKind { Input, Output, Immediate };

/// The size of a `HeldRow`, in sweep steps. `inRegisters` and `all` are 0 if the kernel holds no
/// row.
struct HeldSteps {
  int inRegisters, all, bytesEach;
};

struct RowKernelInfo {
  const void *entry;
  /// The parameters that follow `Rows`. The array must outlive the kernel.
  std::span<const ParameterKind> parameters;
  int64_t columns;
  int teamsPerBlock, blockThreads, sharedBytes;
  HeldSteps held;
  KernelEntry<AddPartsArguments> addParts;
};

std::unique_ptr<Kernel> createRowKernel(Device &device, const RowKernelInfo &info,
                                        std::initializer_list<RowSum> sums);

} // namespace gptc::cuda
