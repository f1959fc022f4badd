// Each cuDNN call takes either some whole sequences, or some key heads of one sequence with their
// query heads. Either way the operands keep their strides, and the call's statistics are dense.
#include "runtime/cuda/SplitAttention.h"

#include "runtime/cuda/AttentionOperands.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/CudaWorkspace.h"

#include <algorithm>
#include <array>

namespace gptc::cuda {
namespace {

class SplitAttention final : public Kernel {
public:
  SplitAttention(Device &device, const AttentionShape &shape, int64_t rows,
                 MakeLibraryAttention makeLibrary)
      : shape(shape), operands(shape), sequences(rows / shape.sequence),
        part(cudnnPartFor(shape, rows)) {
    const int64_t room = cudaWorkspaceBytes(shape, rows);
    while (true) {
      AttentionShape ofPart = shape;
      ofPart.heads = shape.heads / shape.keyHeads * part.keyHeads;
      ofPart.keyHeads = part.keyHeads;
      const int64_t rest = sequences % part.sequences;
      kernel = makeLibrary(device, ofPart, part.sequences);
      remainder = rest ? makeLibrary(device, ofPart, rest) : nullptr;
      const int64_t needed =
          std::max(kernel->workspaceBytes(), remainder ? remainder->workspaceBytes() : 0);
      if (needed <= room)
        return;
      if (part.sequences * part.keyHeads == 1)
        throw RunError(strFormat("it needs {} of workspace, and the plan has {}",
                                 formatBytes(needed), formatBytes(room)));
      part = CudnnPart::within(shape, sequences, part.sequences * part.keyHeads * room / needed);
    }
  }

  void run(const Call &call) override {
    std::array<void *, 9> pointers{};
    for (int64_t sequence = 0; sequence < sequences; sequence += part.sequences) {
      const int64_t count = std::min(part.sequences, sequences - sequence);
      for (int64_t keyHead = 0; keyHead < shape.keyHeads; keyHead += part.keyHeads) {
        for (size_t i = 0; i < operands.all.size(); ++i)
          pointers[i] = static_cast<char *>(operands.addressIn(call, i)) +
                        operands.all[i].offsetBytes(sequence * shape.sequence, keyHead);
        (count == part.sequences ? kernel : remainder)
            ->run({count * shape.sequence, pointers.data(), pointers.data() + operands.inputs,
                   call.workspace, nullptr});
      }
    }
  }

  std::string describe() const override {
    const int64_t heads = shape.heads / shape.keyHeads * part.keyHeads;
    const std::string share = heads < shape.heads          ? formatCount(heads, "head")
                              : part.sequences < sequences ? formatCount(part.sequences, "sequence")
                                                           : "";
    return kernel->describe() + (share.empty() ? "" : strFormat(", {} at a time", share));
  }

private:
  AttentionShape shape;
  AttentionOperands operands;
  int64_t sequences;
  CudnnPart part;
  std::unique_ptr<LibraryKernel> kernel;
  std::unique_ptr<LibraryKernel> remainder; ///< For a last call with fewer sequences.
};

} // namespace

std::unique_ptr<Kernel> makeSplitAttention(Device &device, const AttentionShape &shape,
                                           int64_t rows, MakeLibraryAttention makeLibrary) {
  return std::make_unique<SplitAttention>(device, shape, rows, makeLibrary);
}

} // namespace gptc::cuda
