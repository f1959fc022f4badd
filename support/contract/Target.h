// The kinds of machine that gptc compiles for.
#pragma once

namespace gptc {

/// `target.kind`
enum class TargetKind { Cpu, Cuda, CudaEmulated };

/// The family of kernels a program uses. `cuda-emulated` runs the `Cuda` program unchanged.
enum class Backend { Cpu, Cuda };

/// What multiplies matrices on the CPU. The last two take bf16; see `target.bf16`.
enum class CpuUnit { Fp32, Avx512, Amx };

enum class ElementType { F32, BF16, F16, I32, E4M3, E5M2 };

struct ElementTypeInfo {
  const char *name;       ///< As `train.precision` spells it, if it is one of its values.
  const char *enumerator; ///< The `ElementType` enumerator's name, for generated source.
  const char *cppType;    ///< The C++ type in which kernels store it.
  int bytes;
};

constexpr ElementTypeInfo infoOf(ElementType type) {
  constexpr ElementTypeInfo table[] = {
      {"fp32", "F32", "float", 4},    {"bf16", "BF16", "BFloat16", 2},
      {"fp16", "F16", "Float16", 2},  {"int32", "I32", "int32_t", 4},
      {"e4m3", "E4M3", "uint8_t", 1}, {"e5m2", "E5M2", "uint8_t", 1}};
  return table[static_cast<int>(type)];
}

constexpr int elementBytes(ElementType type) { return infoOf(type).bytes; }
constexpr bool isFloat8(ElementType type) { return elementBytes(type) == 1; }
constexpr const char *nameOf(ElementType type) { return infoOf(type).name; }

} // namespace gptc
