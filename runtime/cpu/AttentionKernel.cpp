// Splits attention into tasks. Every split adds the same terms in the same order, so the choice of
// split may depend on the number of threads while the result does not.
#include "runtime/cpu/AttentionKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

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
                          {view<float>(call.outputs[0], shape.strideO, head),
                           static_cast<float *>(call.outputs[1]) + firstStatistic(head)});
      });
    else if (hasEnoughHeads(sequences * shape.keyHeads))
      backwardByHeads(call, sequences);
    else
      backwardByBlocks(call, sequences);
  }

  std::string describe() const override { return "tiled, causal"; }

private:
  /// Whether one task per key head loses less time to idle threads than `backwardByBlocks` loses to
  /// extra work: that path does seven GEMMs per tile instead of five, and more copying.
  bool hasEnoughHeads(int64_t keyHeads) const {
    return 2 * roundUp(keyHeads, threads.count()) <= 3 * keyHeads || blocks * group == 1;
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
    const auto gradK = view<float>(call.outputs[1], shape.strideGradK, keyHead);
    const auto gradV = view<float>(call.outputs[2], shape.strideGradV, keyHead);
    for (int64_t key = first; key < end; ++key) {
      std::fill_n(gradK.row(key), shape.headSize, 0.0F);
      std::fill_n(gradV.row(key), shape.headSize, 0.0F);
    }
    const Positions queries =
        mask.queriesOf(positionsFrom(first, end - first), static_cast<int>(shape.sequence));
    for (int64_t member = 0; member < group; ++member) {
      const Head head{keyHead.sequence, keyHead.index * group + member};
      BackwardOperands operands = backwardOperands(call, head);
      operands.gradK = gradK;
      operands.gradV = gradV;
      if (!withGradQ)
        operands.gradQ = {};
      for (int64_t block = queries.begin / queryBlock; block * queryBlock < queries.end; ++block) {
        AttentionTask task = makeTask(call, head, block, thread);
        task.firstKey = std::max(task.firstKey, first);
        task.endKey = std::min(task.endKey, end);
        functions.backward(task, operands);
      }
    }
  }

  /// A head's last block sees the most keys, so it goes first and short tasks fill the gaps.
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
    const Positions keys = mask.keysOf(positionsFrom(block * queryBlock, end - block * queryBlock));
    const bool dropout = shape.dropout > 0;
    return {
        .shape = &shape,
        .mask = mask,
        .firstQuery = block * queryBlock,
        .endQuery = end,
        .firstKey = int64_t{keys.begin} / keyBlock * keyBlock,
        .endKey = keys.end,
        .q = view<const float>(call.inputs[0], shape.strideQ, head),
        .k = view<const float>(call.inputs[1], shape.strideK, keyHead),
        .v = view<const float>(call.inputs[2], shape.strideV, keyHead),
        .randomKey =
            dropout ? static_cast<const int32_t *>(call.inputs[shape.tensorInputs()]) : nullptr,
        .site = dropout ? call.immediates[0] : 0,
        .firstRandomRow = firstStatistic(head),
        .scratch = static_cast<char *>(call.workspace) +
                   thread * attentionScratchBytes(shape.headSize, shape.backward),
    };
  }

  /// Returns the operands for computing dQ only; `gradK` and `gradV` are null.
  BackwardOperands backwardOperands(const Call &call, Head head) const {
    return {.o = view<const float>(call.inputs[3], shape.strideO, head),
            .gradO = view<const float>(call.inputs[5], shape.strideGradO, head),
            .statistics = static_cast<const float *>(call.inputs[4]) + firstStatistic(head),
            .gradQ = view<float>(call.outputs[0], shape.strideGradQ, head),
            .gradK = {},
            .gradV = {}};
  }

  template <typename Element, typename Untyped>
  HeadView<Element> view(Untyped *tensor, int64_t stride, Head head) const {
    return {static_cast<Element *>(tensor) + head.sequence * shape.sequence * stride +
                head.index * shape.headSize,
            stride};
  }

  int64_t firstStatistic(Head head) const {
    return (head.sequence * shape.heads + head.index) * shape.sequence;
  }

  Threads &threads;
  AttentionShape shape;
  AttentionMask mask;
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
