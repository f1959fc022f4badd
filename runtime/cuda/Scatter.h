// Adds rows into a table by id without atomics: sort the rows by id, then add each id's run.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// An id in the high half and a row in the low half. No two are equal, so the order is unique.
using SortKey = uint64_t;

inline constexpr int sortThreads = 256; ///< Also the length of the first sorted lists.
inline constexpr int scatterThreads = 128;

/// A block takes one piece of the sorted keys, and each of its threads some adjacent columns.
struct ScatterArguments {
  ScatterShape shape;
  int64_t rows;
  int columnBlocks;
  const SortKey *sorted;
  const void *values;
  float *carries; ///< For each piece, its share of a run that began in an earlier one.
  float *table;
  const int32_t *rank; ///< Null unless the table is split.
};

struct ScatterEntries {
  KernelEntry<const int32_t *, SortKey *, int64_t> sortBlocks;
  KernelEntry<const SortKey *, SortKey *, int64_t, int64_t> mergeLists;
  /// The first takes one column a thread, and the second 16 bytes of values.
  struct Sums {
    int lanes;
    KernelEntry<ScatterArguments> addRuns, addCarries;
  } narrow, wide;
};

std::unique_ptr<Kernel> createScatter(Device &device, const ScatterShape &shape,
                                      const ScatterEntries &entries);

} // namespace gptc::cuda
