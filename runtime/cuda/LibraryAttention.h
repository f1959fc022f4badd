// Uses cuDNN for attention where that is allowed and the start-up trial finds it correct and fast.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// A library's plan for a fixed number of sequences, with the operands of `AttentionShape`.
class LibraryKernel : public Kernel {
public:
  virtual int64_t workspaceBytes() const = 0;
};

using MakeGeneratedAttention = std::unique_ptr<Kernel> (*)(Device &, const AttentionShape &);
/// Throws, with the reason, if the library does not support the shape.
using MakeLibraryAttention = std::unique_ptr<LibraryKernel> (*)(Device &, const AttentionShape &,
                                                                int64_t sequences);

/// The generated kernel is both the reference and the fallback. `library` may be null.
std::unique_ptr<Kernel> preferLibrary(Device &device, const AttentionShape &shape,
                                      MakeGeneratedAttention generated,
                                      MakeLibraryAttention library);

} // namespace gptc::cuda
