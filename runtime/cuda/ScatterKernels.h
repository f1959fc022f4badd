// The device code of a scatter-add. The sorted keys are cut into fixed-size pieces, and a run is
// the keys that share an id. The piece in which a run begins adds its partial sum to the table;
// later pieces store their partial sums as carries, which a second pass adds. Each table row thus
// has one writer in each pass, and the work is linear in the batch.
#pragma once

#include "runtime/cuda/Scatter.h"
#include "runtime/cuda/Vector.h"
#include "support/contract/CudaWorkspace.h"

namespace gptc::cuda {

/// Sorts each block's keys by rank: a key's position is the number of smaller keys.
template <int Threads>
__global__ void __launch_bounds__(Threads)
    sortBlocks(const int32_t *ids, SortKey *sorted, int64_t rows) {
  const int64_t first = int64_t{blockIdx.x} * Threads, row = first + threadIdx.x;
  auto *keys = sharedMemory<SortKey>();
  const SortKey key =
      row < rows ? SortKey{static_cast<uint32_t>(loadScalar(ids + row))} << 32 | row : ~SortKey{0};
  keys[threadIdx.x] = key;
  syncBlock();
  if (row >= rows)
    return;
  int place = 0;
  GPTC_UNROLL_BY(8)
  for (int other = 0; other < Threads; ++other)
    place += keys[other] < key;
  sorted[first + place] = key;
}

/// Merges pairs of sorted lists of `length` keys. Each thread binary-searches the other list for
/// its key's position.
template <int Threads>
__global__ void __launch_bounds__(Threads)
    mergeLists(const SortKey *lists, SortKey *merged, int64_t rows, int64_t length) {
  const int64_t index = int64_t{blockIdx.x} * Threads + threadIdx.x;
  if (index >= rows)
    return;
  const SortKey key = lists[index];
  const int64_t own = index & -length, other = own ^ length;
  int64_t low = other, high = other + length < rows ? other + length : rows;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (lists[middle] < key)
      low = middle + 1;
    else
      high = middle;
  }
  merged[(own & ~length) + (index - own) + (low - other)] = key;
}

/// One thread's columns of one piece.
template <int Lanes>
struct ScatterPiece {
  using Floats = Vector<float, Lanes>;

  GPTC_DEVICE explicit ScatterPiece(const ScatterArguments &arguments)
      : arguments(arguments), index(blockIdx.x / arguments.columnBlocks),
        column((int64_t{blockIdx.x % arguments.columnBlocks} * scatterThreads + threadIdx.x) *
               Lanes) {}

  GPTC_DEVICE int32_t idAt(int64_t place) const { return arguments.sorted[place] >> 32; }
  template <typename T>
  GPTC_DEVICE Floats valuesAt(int64_t place) const {
    const auto row = static_cast<uint32_t>(arguments.sorted[place]);
    return loadVector<Lanes>(static_cast<const T *>(arguments.values) +
                             row * arguments.shape.strideValues + column);
  }
  /// Whether `piece` begins with a run of `id` that continues from the previous piece.
  GPTC_DEVICE bool continues(int64_t piece, int32_t id) const {
    const int64_t first = piece * cudaScatterPiece;
    return piece > 0 && first < arguments.rows && idAt(first) == id && idAt(first - 1) == id;
  }
  GPTC_DEVICE float *carry(int64_t piece) const {
    return arguments.carries + piece * arguments.shape.columns + column;
  }
  GPTC_DEVICE void addToTable(int32_t id, const Floats &total) const {
    const int64_t rows = arguments.shape.tableRows;
    const int64_t row = arguments.rank ? id - loadScalar(arguments.rank) * rows : id;
    if (id == arguments.shape.skippedId || (arguments.rank && (row < 0 || row >= rows)))
      return;
    float *own = arguments.table + row * arguments.shape.columns + column;
    storeVector(own, loadVector<Lanes>(own) + total);
  }

  const ScatterArguments &arguments;
  int64_t index, column;
};

template <typename T, int Lanes>
__global__ void __launch_bounds__(scatterThreads) addRuns(ScatterArguments arguments) {
  const ScatterPiece<Lanes> piece(arguments);
  if (piece.column >= arguments.shape.columns)
    return;
  const int64_t first = piece.index * cudaScatterPiece, full = first + cudaScatterPiece;
  const int64_t end = full < arguments.rows ? full : arguments.rows;
  for (int64_t place = first; place < end;) {
    const int32_t id = piece.idAt(place);
    Vector<float, Lanes> total{};
    for (; place < end && piece.idAt(place) == id; ++place)
      total = total + piece.template valuesAt<T>(place);
    if (piece.continues(piece.index, id))
      storeVector(piece.carry(piece.index), total);
    else
      piece.addToTable(id, total);
  }
}

/// The first piece that holds a carry for a run adds all of that run's carries to the table.
template <int Lanes>
__global__ void __launch_bounds__(scatterThreads) addCarries(ScatterArguments arguments) {
  const ScatterPiece<Lanes> piece(arguments);
  const int32_t id = piece.idAt(piece.index * cudaScatterPiece);
  if (piece.column >= arguments.shape.columns || !piece.continues(piece.index, id) ||
      piece.continues(piece.index - 1, id))
    return;
  Vector<float, Lanes> total{};
  for (int64_t next = piece.index; piece.continues(next, id); ++next)
    total = total + loadVector<Lanes>(piece.carry(next));
  piece.addToTable(id, total);
}

template <typename T = float>
std::unique_ptr<Kernel> makeScatter(Device &device, const ScatterShape &shape) {
  constexpr int lanes = 16 / sizeof(T);
  return createScatter(
      device, shape,
      {kernelEntry<sortBlocks<sortThreads>>(),
       kernelEntry<mergeLists<sortThreads>>(),
       {1, kernelEntry<addRuns<T, 1>>(), kernelEntry<addCarries<1>>()},
       {lanes, kernelEntry<addRuns<T, lanes>>(), kernelEntry<addCarries<lanes>>()}});
}

} // namespace gptc::cuda
