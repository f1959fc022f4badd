// Picks the attention implementation for the GPU: cuDNN, flash attention in one of two tile sizes,
// or plain attention without tensor cores.
#pragma once

#include "runtime/cuda/FlashBackward.h"
#include "runtime/cuda/FlashForward.h"
#include "runtime/cuda/LibraryAttention.h"
#include "runtime/cuda/PlainAttention.h"

#ifdef GPTC_WITH_CUDNN
#include "runtime/cuda/cudnn/Cudnn.h"
#endif

namespace gptc::cuda {

/// Picks a pass's tiling by the device's shared memory. Code built for sm_80 also runs on GPUs with
/// less shared memory, so the choice is made at run time. If the roomy tiling already fits in
/// `tightSharedBytes`, only one kernel is compiled.
template <FlashPass Pass, typename Variant, bool Dropout, int SharedLimit = roomySharedBytes>
auto flashPass(int deviceSharedBytes) {
  using Tiles = FlashTiles<Pass, Variant, Dropout, SharedLimit>;
  if constexpr (Tiles::sharedBytes > tightSharedBytes)
    if (Tiles::sharedBytes > deviceSharedBytes)
      return flashPass<Pass, Variant, Dropout, tightSharedBytes>(deviceSharedBytes);
  const auto describe = []<typename Results>(KernelEntry<AttentionInputs, Results> entry) {
    return AttentionPass<Results>{entry, Tiles::ownRows, Tiles::threads, Tiles::sharedBytes,
                                  Tiles::parts};
  };
  if constexpr (Pass == FlashPass::Forward)
    return describe(kernelEntry<flashForward<Variant, Dropout, SharedLimit>>());
  else if constexpr (Pass == FlashPass::QueryGradient)
    return describe(kernelEntry<flashQueryGradient<Variant, Dropout, SharedLimit>>());
  else
    return describe(kernelEntry<flashKeyValueGradient<Variant, Dropout, SharedLimit>>());
}

template <int HeadSize, typename T, bool Backward, bool Dropout, Attends To = Attends::Sequence,
          typename Options = AttentionOptions<HeadSize>>
std::unique_ptr<Kernel> makeGeneratedFlashAttention(Device &device, const AttentionShape &shape) {
  using Variant = AttentionVariant<HeadSize, T, To, Options>;
  assert(Variant::fits(shape) && shape.backward == Backward && (shape.dropout > 0) == Dropout);
  using enum FlashPass;
  const int limit = sharedBytesLimit(device);
  AttentionPasses passes;
  if constexpr (Backward) {
    passes.queryGradient = flashPass<QueryGradient, Variant, Dropout>(limit);
    passes.keyValueGradient = flashPass<KeyValueGradient, Variant, Dropout>(limit);
  } else {
    passes.forward = flashPass<Forward, Variant, Dropout>(limit);
  }
  const int sharedBytes =
      Backward ? passes.keyValueGradient.sharedBytes : passes.forward.sharedBytes;
  passes.description = std::string(Backward ? "backward" : "forward") +
                       " flash tiles on tensor cores, in " + std::to_string(sharedBytes >> 10) +
                       " KiB of shared memory";
  return createAttention(device, shape, passes);
}

/// Every tensor's rows must be aligned to 16 bytes.
template <int HeadSize, typename T, bool Backward, bool Dropout, Attends To = Attends::Sequence,
          typename Options = AttentionOptions<HeadSize>, int Sm = builtSm>
std::unique_ptr<Kernel> makeFlashAttention(Device &device, const AttentionShape &shape) {
#ifdef GPTC_WITH_CUDNN
  constexpr MakeLibraryAttention library = makeCudnnAttention;
#else
  constexpr MakeLibraryAttention library = nullptr;
#endif
  if constexpr (Sm < 80)
    return makePlainAttention<AttentionVariant<HeadSize, T, To, Options>>(
        device, shape, whyTooOldForTensorCores(Sm));
  else
    return preferLibrary(device, shape,
                         makeGeneratedFlashAttention<HeadSize, T, Backward, Dropout, To, Options>,
                         library);
}

} // namespace gptc::cuda
