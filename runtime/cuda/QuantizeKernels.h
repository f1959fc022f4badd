// Casts a matrix to FP8, and writes it, its transpose or both in one pass.
#pragma once

#include "runtime/cuda/Quantize.h"
#include "runtime/cuda/Vector.h"
#include "support/base/Error.h"

namespace gptc::cuda {

using EightBytes = Vector<uint32_t, 2>;

GPTC_DEVICE EightBytes loadAsFloat8(const BFloat16 *address, float factor, ElementType type) {
  const Vector<float, 8> x = loadVector<8>(address);
  return makeVector<2>([&](int i) {
    return packFloat8s(type, x[4 * i] * factor, x[4 * i + 1] * factor) |
           packFloat8s(type, x[4 * i + 2] * factor, x[4 * i + 3] * factor) << 16;
  });
}

/// Byte `column` of each of eight rows.
GPTC_DEVICE EightBytes columnOf(const Vector<EightBytes, 8> &rows, int column) {
  return makeVector<2>([&](int half) {
    uint32_t word = 0;
    GPTC_UNROLL
    for (int i = 0; i < 4; ++i)
      word |= (rows[4 * half + i][column / 4] >> column % 4 * 8 & 0xFF) << 8 * i;
    return word;
  });
}

/// Unless it `Casts`, the input is FP8 already.
template <ElementType Type, bool Casts>
__global__ void __launch_bounds__(QuantizeArguments::threads)
    quantize(QuantizeArguments arguments) {
  constexpr int side = QuantizeArguments::side, across = side / 8;
  const int64_t columns = arguments.shape.columns, tilesAcross = (columns + side - 1) / side;
  const int64_t firstRow = blockIdx.x / static_cast<uint32_t>(tilesAcross) * int64_t{side};
  const int64_t firstColumn = blockIdx.x % static_cast<uint32_t>(tilesAcross) * int64_t{side};
  const int x = threadIdx.x % across, y = threadIdx.x / across;
  const int64_t row = firstRow + 8 * y, column = firstColumn + 8 * x;

  [[maybe_unused]] float factor = 1;
  if constexpr (Casts) {
    const float largest = loadScalar(arguments.largest);
    const int exponent = scaleExponentFor(bitCast<uint32_t>(largest), Type);
    factor = bitCast<float>((254 - exponent) << 23);
    if (blockIdx.x == 0 && threadIdx.x == 0) // The cast would hide an infinity by saturating it.
      storeGlobal(arguments.scale, largest < INFINITY ? bitCast<float>(exponent << 23) : NAN);
  }

  // Past the matrix's edge, a thread loads the last elements again, so that no load needs a branch.
  const auto bytes = makeVector<8>([&](int i) {
    const int64_t offset =
        (row + i < arguments.rows ? row + i : arguments.rows - 1) * arguments.shape.stride +
        (column < columns ? column : columns - 8);
    if constexpr (Casts)
      return loadAsFloat8(static_cast<const BFloat16 *>(arguments.input) + offset, factor, Type);
    else
      return loadAligned<EightBytes>(static_cast<const uint8_t *>(arguments.input) + offset);
  });
  if (arguments.result && column < columns) {
    GPTC_UNROLL
    for (int i = 0; i < 8; ++i)
      if (row + i < arguments.rows)
        storeGlobal(arguments.result + (row + i) * columns + column, bytes[i]);
  }
  if (!arguments.transposed)
    return;

  // Each row of the transposed tile is permuted, so that a half-warp's words are in all the banks.
  const auto placeOf = [](int line, int word) {
    return sharedMemory<EightBytes>() + line * across + (word ^ line / 8);
  };
  GPTC_UNROLL
  for (int i = 0; i < 8; ++i)
    storeShared(placeOf(8 * x + i, y), columnOf(bytes, i));
  syncBlock();
  GPTC_UNROLL
  for (int i = 0; i < 8; ++i)
    if (const int line = y + i * across;
        firstColumn + line < columns && firstRow + 8 * x < arguments.rows)
      storeGlobal(arguments.transposed + (firstColumn + line) * arguments.rows + firstRow + 8 * x,
                  loadAligned<EightBytes>(placeOf(line, x)));
}

template <ElementType Type, bool Casts>
std::unique_ptr<Kernel> makeQuantize(Device &device, const QuantizeShape &shape) {
  if (builtSm < 89)
    throw RunError("FP8 needs sm_89 or later, but this program is built for sm_" +
                   std::to_string(builtSm));
  return createQuantize(device, shape, kernelEntry<quantize<Type, Casts>>());
}

} // namespace gptc::cuda
