// The kinds of machine that gptc compiles for.
#pragma once

namespace gptc {

/// `target.kind`
enum class TargetKind { Cpu, Cuda, CudaEmulated };

/// The family of kernels a program uses. `cuda-emulated` runs the `Cuda` program unchanged.
enum class Backend { Cpu, Cuda };

enum class ElementType { F32, BF16, F16, I32 };

constexpr int elementBytes(ElementType type) {
  return type == ElementType::BF16 || type == ElementType::F16 ? 2 : 4;
}

/// As `train.precision` spells it.
constexpr const char *nameOf(ElementType type) {
  constexpr const char *names[] = {"fp32", "bf16", "fp16", "int32"};
  return names[static_cast<int>(type)];
}

} // namespace gptc
