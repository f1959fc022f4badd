// The names of LoRA's tensors, and its scale.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

namespace gptc {

/// The tensor "M.weight", or "M", has the adapter "M.lora_A.weight", which is [rank, inputs], and
/// "M.lora_B.weight", which is [outputs, rank]. Those are PEFT's names, without its prefix.
inline constexpr const char *adapterASuffix = ".lora_A.weight", *adapterBSuffix = ".lora_B.weight";

inline bool isAdapterTensor(std::string_view name) {
  return name.ends_with(adapterASuffix) || name.ends_with(adapterBSuffix);
}

/// The "M" of a tensor that may have an adapter.
inline std::string moduleOfTensor(std::string_view name) {
  return std::string(name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name);
}

/// What an adapter's product is multiplied by.
inline double loraScale(double alpha, double rank, bool rankStabilized) {
  return alpha / (rankStabilized ? std::sqrt(rank) : rank);
}

} // namespace gptc
