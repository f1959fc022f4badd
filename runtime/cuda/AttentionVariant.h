// The template arguments of the attention kernels.
#pragma once

#include "runtime/cuda/Platform.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// What a query attends to, up to its own position. It is a template argument of the kernels, so
/// that those for whole sequences spend no registers on the others. With `Cache`, the queries are
/// the end of one sequence, and K and V hold all of it.
enum class Attends { Sequence, Document, Cache };

/// The parts of a shape that only some models have. They are template arguments for the same
/// reason.
template <int ValueSize, bool Window = false, bool Softcap = false, bool Sinks = false>
struct AttentionOptions {
  static constexpr int valueSize = ValueSize;
  static constexpr bool window = Window, softcap = Softcap, sinks = Sinks;
};

/// All that an attention kernel knows at compile time.
template <int HeadSize, typename T, Attends To, typename Options>
struct AttentionVariant : Options {
  static_assert(Options::valueSize >= 1 && Options::valueSize <= HeadSize &&
                HeadSize <= cudaLargestHead);

  using Element = T;
  static constexpr int headSize = HeadSize;
  static constexpr Attends attends = To;
  /// Whether the mask hides earlier keys too, so that a query may see no key of its first tiles.
  static constexpr bool hidesEarlierKeys = To == Attends::Document || Options::window;
  static constexpr bool needsMoreRegisters = hidesEarlierKeys || Options::softcap;

  static bool fits(const AttentionShape &shape) {
    return shape.headSize == HeadSize && shape.valueSize == Options::valueSize &&
           shape.type == elementTypeOf<T> && shape.documents == (To == Attends::Document) &&
           (shape.window > 0) == Options::window && (shape.softcap > 0) == Options::softcap &&
           shape.sinks == Options::sinks;
  }
};

} // namespace gptc::cuda
