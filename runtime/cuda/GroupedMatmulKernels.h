// Instantiates the kernels among which a grouped GEMM chooses once it knows its operands.
#pragma once

#include "runtime/cuda/GroupedPlain.h"
#include "runtime/cuda/GroupedTensorCores.h"

#ifdef GPTC_WITH_CUTLASS
#include "runtime/cuda/cutlass/HopperGrouped.h"
#endif

#include <cassert>

namespace gptc::cuda {

template <GroupedMatmulShape::Form Form, typename T, int Side>
GroupedMatmulEntry tensorCoreEntry() {
  using Tiles = TensorTiles<T, Side>;
  return {kernelEntry<multiplyOnTensorCores<Form, T, Side>>(), Side, Tiles::threads,
          Tiles::sharedBytes};
}

template <GroupedMatmulShape::Form Form, typename T, int Sm = builtSm>
GroupedMatmulEntries groupedMatmulEntries() {
  GroupedMatmulEntries entries{};
  entries.plain = {kernelEntry<multiplyPlainly<Form, T>>(), PlainSlab::side, PlainSlab::threads,
                   PlainSlab::sharedBytes};
  if constexpr (Form == GroupedMatmulShape::Form::WeightGradient)
    entries.addPieces = kernelEntry<addLaterPieces<PieceAdder::threads>>();
  if constexpr (sizeof(T) != 2) {
    entries.whyNoTensorCores = "the precision is fp32";
  } else if constexpr (Sm < 80) {
    entries.whyNoTensorCores = whyTooOldForTensorCores(Sm);
  } else {
    entries.tensorCores = {tensorCoreEntry<Form, T, 128>(), tensorCoreEntry<Form, T, 64>()};
    // In the weight gradient, more rows lengthen k but add no tiles, so offer a smaller tile too.
    if constexpr (Form == GroupedMatmulShape::Form::WeightGradient)
      entries.tensorCores.push_back(tensorCoreEntry<Form, T, 32>());
  }
  return entries;
}

template <GroupedMatmulShape::Form Form, typename T = float, int Sm = builtSm>
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  assert(shape.form == Form && shape.type == elementTypeOf<T>);
  GroupedMatmulEntries entries = groupedMatmulEntries<Form, T, Sm>();
  if (Sm == 90 && !emulated && sizeof(T) == 2)
    entries.remark = "; not CUTLASS: 'cuda.cutlass' is off, or this program was built without it";
  return createGroupedMatmul(device, shape, entries);
}

/// The same, unless this program is built with CUTLASS.
template <GroupedMatmulShape::Form Form, typename T>
std::unique_ptr<Kernel> makeGroupedMatmulWithCutlass(Device &device,
                                                     const GroupedMatmulShape &shape) {
#ifdef GPTC_WITH_CUTLASS
  return preferPersistent(device, shape, groupedMatmulEntries<Form, T>(),
                          hopperGroupedEntry<Form, T>());
#else
  return makeGroupedMatmul<Form, T>(device, shape);
#endif
}

} // namespace gptc::cuda
