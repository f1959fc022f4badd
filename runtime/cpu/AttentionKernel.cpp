// Splits attention into tasks. Every split adds the same terms in the same order, so the choice of
// split may depend on the number of threads while the result does not.
#include "runtime/cpu/AttentionKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>
#include <utility>

namespace gptc::cpu {
namespace {

constexpr int64_t sumBytes = elementBytes(ElementType::F32);

/// A head of the queries, or of the keys and values.
struct Head {
  int64_t sequence, index;
};

class Attention final : public Kernel {
public:
  Attention(Threads &threads, const AttentionShape &shape, AttentionFunctions functions)
      : threads(threads), shape(shape), functions(functions), group(shape.heads / shape.keyHeads),
        blocks(ceilDiv(shape.sequence, queryBlock)) {}

  void run(const Call &call) override {
    const int64_t sequences = call.rows / shape.sequence;
    if (!shape.backward)
      forEachQueryBlock(sequences, [&](Head head, int64_t block, int thread) {
        functions.forward(makeTask(call, head, block, thread),
                          {view(call.outputs[0], shape.strideO, shape.valueSize, head),
                           static_cast<float *>(call.outputs[1]) + firstStatistic(head)});
      });
    else if (hasEnoughHeads(call, sequences))
      backwardByHeads(call, sequences);
    else
      backwardByBlocks(call, sequences);
  }

  std::string describe() const override {
    return std::string("tiled, causal") + (shape.documents ? " within documents" : "") +
           (shape.window ? ", in a window of " + std::to_string(shape.window) : "");
  }

private:
  /// Whether one task per key head loses less time to idle threads than `backwardByBlocks` loses to
  /// extra work: that path does seven GEMMs per tile instead of five, and more copying.
  /// A sequence with one long document among sequences of short ones can outlast all the rest.
  bool hasEnoughHeads(const Call &call, int64_t sequences) const {
    if (blocks * group == 1)
      return true;
    int64_t total = 0, largest = 0;
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const int64_t scores = visitedScores(maskOf(call, sequence));
      total += scores * shape.keyHeads;
      largest = std::max(largest, scores);
    }
    const int64_t keyHeads = sequences * shape.keyHeads;
    return 2 * roundUp(keyHeads, threads.count()) <= 3 * keyHeads &&
           2 * largest * threads.count() <= 3 * total;
  }

  /// About how many scores one head of a sequence computes.
  int64_t visitedScores(const AttentionMask &mask) const {
    int64_t scores = 0;
    for (int64_t first = 0; first < shape.sequence; first += queryPanel) {
      const Positions keys = mask.keysOf(positionsFrom(first, queryPanel));
      scores += int64_t{keys.end - keys.begin} * queryPanel;
    }
    return scores;
  }

  AttentionMask maskOf(const Call &call, int64_t sequence) const {
    if (!shape.documents)
      return {.window = shape.window};
    return {static_cast<const int32_t *>(call.inputs[shape.tensorInputs()]) +
                sequence * shape.sequence,
            static_cast<int>(shape.sequence - 1), shape.window};
  }

  void backwardByHeads(const Call &call, int64_t sequences) {
    threads.forEach(sequences * shape.keyHeads, [&](int64_t index, int thread) {
      backwardKeys(call, {index / shape.keyHeads, index % shape.keyHeads}, 0, shape.sequence,
                   /*withGradQ=*/true, thread);
    });
  }

  void backwardByBlocks(const Call &call, int64_t sequences) {
    threads.forEach(sequences * shape.keyHeads * blocks, [&](int64_t index, int thread) {
      const int64_t keyHead = index / blocks;
      const int64_t first = index % blocks * queryBlock;
      backwardKeys(call, {keyHead / shape.keyHeads, keyHead % shape.keyHeads}, first,
                   std::min(first + queryBlock, shape.sequence), /*withGradQ=*/false, thread);
    });
    forEachQueryBlock(sequences, [&](Head head, int64_t block, int thread) {
      functions.backward(makeTask(call, head, block, thread), backwardOperands(call, head));
    });
  }

  /// Computes rows [first, end) of a key head's dK and dV from all the queries that attend to them.
  void backwardKeys(const Call &call, Head keyHead, int64_t first, int64_t end, bool withGradQ,
                    int thread) const {
    const HeadView<void> gradK = view(call.outputs[1], shape.strideGradK, shape.headSize, keyHead,
                                      first),
                         gradV = view(call.outputs[2], shape.strideGradV, shape.valueSize, keyHead,
                                      first);
    HeadView<void> sumsK = gradK, sumsV = gradV;
    if (functions.narrowKeys) {
      sumsK = {advance(scratchOf(call, thread), attentionTileBytes(shape.headSize, true)),
               (shape.headSize + shape.valueSize) * sumBytes};
      sumsV = {advance(sumsK.data, shape.headSize * sumBytes), sumsK.stride};
    }
    int64_t firstFreshKey = first;
    const Positions queries =
        maskOf(call, keyHead.sequence)
            .queriesOf(positionsFrom(first, end - first), static_cast<int>(shape.sequence));
    for (int64_t member = 0; member < group; ++member) {
      const Head head{keyHead.sequence, keyHead.index * group + member};
      BackwardOperands operands = backwardOperands(call, head);
      operands.gradK = sumsK;
      operands.gradV = sumsV;
      operands.firstSummedKey = first;
      if (!withGradQ)
        operands.gradQ = {};
      for (int64_t block = queries.begin / queryBlock; block * queryBlock < queries.end; ++block) {
        AttentionTask task = makeTask(call, head, block, thread);
        task.firstKey = std::max(task.firstKey, first);
        task.endKey = std::min(task.endKey, end);
        operands.firstFreshKey = std::exchange(firstFreshKey, std::max(firstFreshKey, task.endKey));
        functions.backward(task, operands);
      }
    }
    if (functions.narrowKeys) {
      functions.narrowKeys(sumsK, gradK, end - first);
      functions.narrowValues(sumsV, gradV, end - first);
    }
  }

  /// Under the causal mask a head's last block sees the most keys, so it goes first and short tasks
  /// fill the gaps.
  template <typename Function>
  void forEachQueryBlock(int64_t sequences, const Function &function) {
    threads.forEach(sequences * shape.heads * blocks, [&](int64_t index, int thread) {
      const int64_t head = index / blocks;
      function({head / shape.heads, head % shape.heads}, blocks - 1 - index % blocks, thread);
    });
  }

  AttentionTask makeTask(const Call &call, Head head, int64_t block, int thread) const {
    const Head keyHead{head.sequence, head.index / group};
    const int64_t end = std::min((block + 1) * queryBlock, shape.sequence);
    const AttentionMask mask = maskOf(call, head.sequence);
    const Positions keys = mask.keysOf(positionsFrom(block * queryBlock, end - block * queryBlock));
    const bool dropout = shape.dropout > 0;
    return {
        .shape = &shape,
        .mask = mask,
        .firstQuery = block * queryBlock,
        .endQuery = end,
        .firstKey = int64_t{keys.begin} / keyBlock * keyBlock,
        .endKey = keys.end,
        .q = view(call.inputs[0], shape.strideQ, shape.headSize, head),
        .k = view(call.inputs[1], shape.strideK, shape.headSize, keyHead),
        .v = view(call.inputs[2], shape.strideV, shape.valueSize, keyHead),
        .randomKey =
            dropout ? static_cast<const int32_t *>(call.inputs[shape.randomKeyInput()]) : nullptr,
        .site = dropout ? call.immediates[0] : 0,
        .firstRandomRow = firstStatistic(head),
        .scratch = scratchOf(call, thread),
        .sink = shape.sinks ? advance(call.inputs[shape.sinksInput()], head.index, shape.type)
                            : nullptr,
    };
  }

  void *scratchOf(const Call &call, int thread) const {
    return advance(call.workspace, thread * attentionScratchBytes(shape));
  }

  /// Returns the operands for computing dQ only; `gradK` and `gradV` are null.
  BackwardOperands backwardOperands(const Call &call, Head head) const {
    HeadView<void> gradSink;
    if (shape.sinks)
      gradSink = {static_cast<float *>(call.outputs[3]) +
                      head.sequence * shape.sequence * shape.heads + head.index,
                  shape.heads * sumBytes};
    return {.o = view(call.inputs[3], shape.strideO, shape.valueSize, head),
            .gradO = view(call.inputs[5], shape.strideGradO, shape.valueSize, head),
            .statistics = static_cast<const float *>(call.inputs[4]) + firstStatistic(head),
            .gradQ = view(call.outputs[0], shape.strideGradQ, shape.headSize, head),
            .gradK = {},
            .gradV = {},
            .gradSink = gradSink};
  }

  template <typename Void>
  HeadView<Void> view(Void *tensor, int64_t stride, int64_t size, Head head,
                      int64_t first = 0) const {
    return {advance(tensor, (head.sequence * shape.sequence + first) * stride + head.index * size,
                    shape.type),
            stride * elementBytes(shape.type)};
  }

  int64_t firstStatistic(Head head) const {
    return (head.sequence * shape.heads + head.index) * shape.sequence;
  }

  Threads &threads;
  AttentionShape shape;
  AttentionFunctions functions;
  int64_t group;  ///< Query heads for each key head.
  int64_t blocks; ///< Query blocks in a sequence.
};

} // namespace

std::unique_ptr<Kernel> makeAttention(Device &device, const AttentionShape &shape,
                                      AttentionFunctions functions) {
  return std::make_unique<Attention>(threadsOf(device), shape, functions);
}

} // namespace gptc::cpu
