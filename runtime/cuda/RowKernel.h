// The host side of a generated kernel: its grid, its arguments, and the last step of its sums.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

#include <vector>

namespace gptc::cuda {

class CudaDevice;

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
                                        std::span<const RowSum> sums);

/// Appends the address of each parameter's value in `call`. Returns the outputs that remain, which
/// are those of the sums over rows.
void *const *bindParameters(std::span<const ParameterKind> parameters, const Call &call,
                            std::vector<const void *> &addresses);

/// Queues the kernels that add up `parts` records, one for each sum and its output.
void addRecords(const CudaDevice &device, KernelEntry<AddPartsArguments> addParts,
                std::span<const RowSum> sums, const float *records, int parts,
                void *const *outputs);

} // namespace gptc::cuda
