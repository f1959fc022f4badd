// The kinds of machine that gptc compiles for.
#pragma once

namespace gptc {

/// `target.kind`
enum class TargetKind { Cpu, Cuda, CudaEmulated };

/// The family of kernels a program uses. `cuda-emulated` runs the `Cuda` program unchanged.
enum class Backend { Cpu, Cuda };

enum class ElementType { F32, BF16, F16, I32 };

struct ElementTypeInfo {
  const char *name;       ///< As `train.precision` spells it.
  const char *enumerator; ///< The `ElementType` enumerator's name, for generated source.
  const char *cppType;    ///< The C++ type in which kernels store it.
  int bytes;
};

constexpr ElementTypeInfo infoOf(ElementType type) {
  constexpr ElementTypeInfo table[] = {{"fp32", "F32", "float", 4},
                                       {"bf16", "BF16", "BFloat16", 2},
                                       {"fp16", "F16", "Float16", 2},
                                       {"int32", "I32", "int32_t", 4}};
  return table[static_cast<int>(type)];
}

constexpr int elementBytes(ElementType type) { return infoOf(type).bytes; }
constexpr const char *nameOf(ElementType type) { return infoOf(type).name; }

} // namespace gptc
