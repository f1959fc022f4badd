// The names of LoRA's tensors.
#pragma once

namespace gptc {

/// The tensor "M.weight", or "M", has the adapter "M.lora_A.weight", which is [rank, inputs], and
/// "M.lora_B.weight", which is [outputs, rank]. Those are PEFT's names, without its prefix.
inline constexpr const char *adapterASuffix = ".lora_A.weight", *adapterBSuffix = ".lora_B.weight";

} // namespace gptc
