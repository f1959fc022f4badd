// The device code of the counting sort. A choice's destination row is the sum of three counts: all
// choices of lower-numbered experts, choices of the same expert in earlier pieces, and earlier
// choices of the same expert in its own piece. The last count is the choice's rank.
#pragma once

#include "runtime/cuda/Scan.h"
#include "runtime/cuda/Sort.h"
#include "support/contract/CudaWorkspace.h"

namespace gptc::cuda {

GPTC_DEVICE int expertOfChoice(const SortArguments &arguments, int choice) {
  const int id = loadScalar(arguments.ids + choice);
  return id < 0 ? 0 : id < arguments.experts ? id : arguments.experts - 1;
}

GPTC_DEVICE int32_t *talliesOf(const SortArguments &arguments, int expert) {
  return arguments.tallies + int64_t{expert} * arguments.pieces;
}

/// Each block counts one piece's choices per expert, and stores each choice's rank in `rowOfChoice`
/// for `placeChoices` to complete.
template <int Threads>
__global__ void __launch_bounds__(Threads) rankChoices(SortArguments arguments) {
  int32_t *experts = sharedMemory<int32_t>(), *tally = experts + Threads;
  const int thread = threadIdx.x;
  for (int expert = thread; expert < arguments.experts; expert += Threads)
    tally[expert] = 0;

  const int first = blockIdx.x * cudaSortPiece;
  for (int done = 0; done < cudaSortPiece && first + done < arguments.rows; done += Threads) {
    const int choice = first + done + thread;
    const bool present = choice < arguments.rows;
    const int expert = present ? expertOfChoice(arguments, choice) : -1;
    experts[thread] = expert;
    syncBlock();
    int rank = present ? tally[expert] : 0, total = rank;
    GPTC_UNROLL_BY(16)
    for (int other = 0; other < Threads; ++other) {
      const bool same = experts[other] == expert;
      rank += same && other < thread;
      total += same;
    }
    syncBlock(); // Slower warps are still reading the tally and the experts.
    if (present) {
      arguments.order[choice].rowOfChoice = rank;
      if (rank + 1 == total)
        tally[expert] = total;
    }
  }
  syncBlock();
  for (int expert = thread; expert < arguments.experts; expert += Threads)
    storeGlobal(talliesOf(arguments, expert) + blockIdx.x, tally[expert]);
}

/// Each block turns one expert's tallies into exclusive prefix sums, and stores the expert's count.
template <int Threads>
__global__ void __launch_bounds__(Threads) scanTallies(SortArguments arguments) {
  int32_t *tallies = talliesOf(arguments, blockIdx.x);
  const int total = scanBlock<Threads>(tallies, arguments.pieces, sharedMemory<int32_t>(),
                                       [&](int piece, int before) { tallies[piece] = before; });
  if (threadIdx.x == 0)
    storeGlobal(arguments.counts + blockIdx.x, total);
}

/// Each block computes the final rows of one piece's choices. Every block repeats the scan of the
/// experts' counts, which saves a launch.
template <int Threads>
__global__ void __launch_bounds__(Threads) placeChoices(SortArguments arguments) {
  int32_t *ofWarp = sharedMemory<int32_t>(), *firstRow = ofWarp + Threads;
  scanBlock<Threads>(arguments.counts, arguments.experts, ofWarp, [&](int expert, int before) {
    firstRow[expert] = before + loadScalar(talliesOf(arguments, expert) + blockIdx.x);
  });
  syncBlock();

  const int first = blockIdx.x * cudaSortPiece;
  for (int i = threadIdx.x; i < cudaSortPiece && first + i < arguments.rows; i += Threads) {
    const int choice = first + i;
    const int expert = expertOfChoice(arguments, choice);
    const int row = arguments.order[choice].rowOfChoice + firstRow[expert];
    arguments.order[choice].rowOfChoice = expert == arguments.dropped ? -1 : row;
    arguments.order[row].choiceOfRow = choice;
    arguments.order[row].tokenOfRow = choice / arguments.choices;
  }
}

/// A template, so that only programs that sort compile the kernels.
template <int Threads = SortArguments::threads>
std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape) {
  static_assert(cudaSortPiece % Threads == 0);
  return createSort(device, shape,
                    {kernelEntry<rankChoices<Threads>>(), kernelEntry<scanTallies<Threads>>(),
                     kernelEntry<placeChoices<Threads>>()});
}

} // namespace gptc::cuda
