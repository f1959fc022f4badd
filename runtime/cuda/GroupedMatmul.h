// The host side of grouped GEMMs (one weight matrix per expert), with or without tensor cores.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/ExpertShapes.h"

#include <vector>

namespace gptc::cuda {

class CudaDevice;

/// `a`, `b` and `c` are the first two inputs and the output.
struct GroupedMatmulArguments {
  GroupedMatmulShape shape;
  int across; ///< Tiles in a row of the result.
  int down;   ///< Tiles in a column of one expert's matrix, for the weights' gradient.
  const void *a, *b;
  const void *bias; ///< Null if there is none.
  const int32_t *counts;
  void *c;
  int pieceRows;      ///< See `CudaRowPieces`.
  float *laterPieces; ///< Their matrices, in the workspace.

  static GroupedMatmulArguments of(const GroupedMatmulShape &shape, const Call &call, int side);
};

/// A kernel in which each block computes a `side` x `side` tile of the result.
struct GroupedMatmulEntry {
  KernelEntry<GroupedMatmulArguments> entry;
  int side, threads, sharedBytes;
};

/// Adds the weight gradient's later pieces to its result.
class PieceAdder {
public:
  static constexpr int threads = 256;

  PieceAdder(CudaDevice &device, KernelEntry<GroupedMatmulArguments> entry);
  /// Follows the kernel that multiplied the pieces. Launches nothing if there can be none.
  void run(const GroupedMatmulArguments &arguments, int64_t rows) const;

private:
  CudaDevice &device;
  KernelEntry<GroupedMatmulArguments> entry;
};

struct GroupedMatmulEntries {
  GroupedMatmulEntry plain;
  KernelEntry<GroupedMatmulArguments> addPieces; ///< Null except for the weights' gradient.
  /// Ordered from the largest tile to the smallest. All tile sizes use the same summation order.
  std::vector<GroupedMatmulEntry> tensorCores;
  std::string whyNoTensorCores; ///< Set if `tensorCores` is empty.
  std::string remark;           ///< For the banner.
};

/// A kernel with one block on each SM, in clusters. It takes what `bind` makes, the arguments, and
/// the launch's rows.
struct PersistentGroupedEntry {
  const void *address;
  int side, threads, sharedBytes, cluster;
  void (*bind)(const GroupedMatmulShape &shape, const Call &call, OperandBytes &operands);
};

bool isAlignedForTensorCores(const GroupedMatmulShape &shape, const Call &call);

/// Lets the trial choose between `persistent` and the others.
std::unique_ptr<Kernel> preferPersistent(Device &device, const GroupedMatmulShape &shape,
                                         const GroupedMatmulEntries &entries,
                                         const PersistentGroupedEntry &persistent);

std::unique_ptr<Kernel> createGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                            const GroupedMatmulEntries &entries);

} // namespace gptc::cuda
