// The parts of Megatron's importer. A flag is named as it is written, with `-` for any `_`.
#pragma once

#include "Source.h"

namespace gptc {

/// Megatron's releases of 2020 and 2021 that have `--batch-size` differ in some defaults.
inline bool isEarlyMegatron(Source &flags) { return flags.has("--batch-size"); }

/// The family, its sizes, its vocabulary and its experts.
void translateMegatronModel(Source &flags);
/// `family` is the `model_type` that the other flags chose.
void translateMegatronExperts(Source &flags, const std::string &family);
void translateLatentAttention(Source &flags);
/// The inner width of a dense MLP with --swiglu.
int64_t gatedWidth(Source &flags);

/// Accounts for the flags that nothing translates.
void applyMegatronRules(Source &flags);

} // namespace gptc
