// Gathers the parameters that one kernel can update into flat states.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc {

/// What decides a parameter's rate and weight decay.
struct RateClass {
  int64_t group;  ///< The index in `optimizer.groups`, or -1.
  bool undecayed; ///< Whether it decays only if that entry says so.

  auto operator<=>(const RateClass &) const = default;
};

/// Parameters that are updated alike, or a single one. Padding has a zero gradient.
struct UpdateGroup {
  RateClass rates;
  int holders; ///< How many of the ranks that sum the norm hold replicas of these elements.
  gpt::StateOp weights, gradients;
  llvm::SmallVector<gpt::StateOp> slots;
  gpt::StateOp copies; ///< Null in fp32.
};

/// The ranks that sum the gradient's norm.
Axes normAxesOf(llvm::ArrayRef<gpt::StateOp> parameters, const Mesh &mesh);

/// `slots` are the optimizer's. Each parameter that Muon updates is a group of its own.
llvm::SmallVector<UpdateGroup> formGroups(llvm::ArrayRef<gpt::StateOp> parameters,
                                          llvm::ArrayRef<llvm::StringRef> slots,
                                          const mlir::SymbolTable &symbols, bool decayVectors);

} // namespace gptc
