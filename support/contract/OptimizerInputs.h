// The names of the scalars that the host gives an optimizer. A program has a state for each one
// that it uses, under `states::optimizerPrefix`.
#pragma once

#include "support/base/Format.h"

namespace gptc::optimizerInputs {

// These two differ between the groups of parameters. The others are the same for all.
inline constexpr const char *lr = "lr", *weightDecay = "weight_decay";
inline constexpr const char *momentum = "momentum", *momentumComplement = "momentum_complement";

/// What a `gpt.optimizer` may list as its `inputs`.
inline constexpr const char *all[] = {
    // clang-format off
    lr, weightDecay, "beta1", "beta1_complement", "correction1", "beta2", "beta2_complement",
    "correction2", "epsilon", momentum, momentumComplement, "step"
    // clang-format on
};

/// For an entry of `optimizer.groups`: the decay of the tensors that usually have none.
inline constexpr const char *vectorDecay = "vector_decay";
/// The name of `lr`, `weightDecay` or `vectorDecay` for an entry of `optimizer.groups`.
inline std::string ofGroup(int64_t group, const char *input) {
  return strFormat("{}.{}", group, input);
}

} // namespace gptc::optimizerInputs
