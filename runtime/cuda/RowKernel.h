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
  int sharedSteps; ///< Of a held row, those that shared memory has room for.
};

/// The argument of the kernel that adds the blocks' records into one `RowSum`'s output.
struct AddPartsArguments {
  /// A block takes `side` columns, and cuts the parts into as many slices.
  static constexpr int side = 16, threads = side * side;

  const float *records; ///< At this sum's offset.
  int64_t recordFloats;
  int parts;
  RowSum sum;
  float *output;
};

enum class ParameterKind { Input, Output, Immediate };

/// A `HeldRow`, in steps of a sweep. A kernel that holds no row has none.
struct HeldSteps {
  int inRegisters, all, bytesEach;
};

struct RowKernelInfo {
  const void *entry;
  std::span<const ParameterKind> parameters; ///< Those after `Rows`. Must outlive the kernel.
  int64_t columns;
  int teamsPerBlock, blockThreads, sharedBytes;
  HeldSteps held;
  KernelEntry<AddPartsArguments> addParts;
};

std::unique_ptr<Kernel> createRowKernel(Device &device, const RowKernelInfo &info,
                                        std::initializer_list<RowSum> sums);

} // namespace gptc::cuda
