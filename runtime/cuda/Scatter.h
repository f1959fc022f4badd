// Adds rows into a table by id without atomics: sorts the rows by id, then sums each id's rows.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// An id in the high half and a row in the low half. No two are equal, so the order is unique.
using SortKey = uint64_t;

/// Also the length of the sorted lists that merging starts from.
inline constexpr int sortThreads = 256;
inline constexpr int scatterThreads = 128;

/// A block takes one piece (`cudaScatterPiece` consecutive sorted keys), and each of its threads
/// takes a few adjacent columns.
struct ScatterArguments {
  ScatterShape shape;
  int64_t rows;
  int columnBlocks;
  const SortKey *sorted;
  const void *values;
  /// For each piece, its partial sum for an id whose rows began in an earlier piece.
  float *carries;
  float *table;
  const int32_t *rank; ///< Null unless the table is split.
};

struct ScatterEntries {
  KernelEntry<const int32_t *, SortKey *, int64_t> sortBlocks;
  KernelEntry<const SortKey *, SortKey *, int64_t, int64_t> mergeLists;
  /// In `narrow` each thread loads one column; in `wide` each thread loads 16 bytes of columns.
  struct Sums {
    int lanes;
    KernelEntry<ScatterArguments> addRuns, addCarries;
  } narrow, wide;
};

std::unique_ptr<Kernel> createScatter(Device &device, const ScatterShape &shape,
                                      const ScatterEntries &entries);

} // namespace gptc::cuda
