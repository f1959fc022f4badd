// What the kernels of the gated delta rule share: where a chunk's matrices lie, and its decays.
// docs/internals/recurrence.md has the formulas and their letters.
#pragma once

#include "runtime/cuda/DeltaTiles.h"

namespace gptc::cuda::delta {

/// The shared memory after the `Multiplier`'s.
struct Shared {
  template <typename T>
  static GPTC_DEVICE Shared &of() {
    return *reinterpret_cast<Shared *>(sharedMemory<char>() + Multiplier<T>::sharedBytes);
  }

  float fromStart[side], toEnd[side], beta[side];
  float ofError[side]; ///< -a β, by which the state's answer enters X.
  float decay[side];
  float halfSums[3][2][side]; ///< Of rows, by the two warps that share each.
  float square[side][side + 1];
};

/// One head's chunk.
template <typename T>
struct Chunk {
  GPTC_DEVICE Chunk(const DeltaArguments &arguments, int64_t sequence, int64_t head, int64_t index)
      : operands(arguments.operands), shape(operands.shape), offsets(arguments.record),
        place(operands.chunk(sequence, head, index)),
        record(arguments.records + operands.numberOf(place) * offsets.bytes),
        keySize(static_cast<int>(shape.keySize)), valueSize(static_cast<int>(shape.valueSize)),
        keyHead(static_cast<int>(head) / static_cast<int>(shape.group())) {}

  /// In a kernel that has a block for each.
  static GPTC_DEVICE Chunk ofBlock(const DeltaArguments &arguments) {
    const auto chunks = static_cast<unsigned>(arguments.operands.shape.chunks());
    const auto heads = static_cast<unsigned>(arguments.operands.shape.heads);
    return {arguments, blockIdx.x / chunks / heads, blockIdx.x / chunks % heads,
            blockIdx.x % chunks};
  }

  GPTC_DEVICE bool isFirst() const { return place.index == 0; }
  GPTC_DEVICE bool isLast() const { return place.index + 1 == shape.chunks(); }

  template <typename Void>
  GPTC_DEVICE auto keysIn(Void *tensor, int64_t stride, int column) const {
    return slabOf(tensor, stride, keyHead, keySize, column);
  }
  template <typename Void>
  GPTC_DEVICE auto valuesIn(Void *tensor, int64_t stride, int column) const {
    return slabOf(tensor, stride, place.head, valueSize, column);
  }
  GPTC_DEVICE Piece<const T> q(int column) const {
    return keysIn(operands.q, shape.strideQ, column);
  }
  GPTC_DEVICE Piece<const T> k(int column) const {
    return keysIn(operands.k, shape.strideK, column);
  }
  GPTC_DEVICE Piece<const T> v(int column) const {
    return valuesIn(operands.v, shape.strideV, column);
  }
  GPTC_DEVICE Piece<const T> gradO(int column) const {
    return valuesIn(operands.gradO, shape.strideO, column);
  }

  /// A state that is not `present` is zero, and takes no writes.
  template <typename Float>
  GPTC_DEVICE Piece<Float> stateAt(Float *data, bool present) const {
    return {data, valueSize, present ? keySize : 0, valueSize};
  }
  GPTC_DEVICE Piece<const float> savedState() const {
    return stateAt(operands.savedStates + operands.numberOf(place) * shape.stateFloats(),
                   !isFirst());
  }
  /// Of the state after the chunk, or `before` it.
  GPTC_DEVICE Piece<float> stateGradient(bool before = false) const {
    const bool present = before ? !isFirst() : !isLast();
    char *holder = before && present ? record - offsets.bytes : record;
    return stateAt(reinterpret_cast<float *>(holder + offsets.stateGradient), present);
  }

  GPTC_DEVICE Piece<T> inverse() const { return inRecord(offsets.inverse, place.rows); }
  GPTC_DEVICE Piece<T> scores() const { return inRecord(offsets.scores, place.rows); }
  GPTC_DEVICE Piece<T> overlaps() const { return inRecord(offsets.overlaps, place.rows); }
  /// The gradients of Q Kᵀ and K Kᵀ replace P and N.
  GPTC_DEVICE Piece<T> gradQk() const { return scores(); }
  GPTC_DEVICE Piece<T> gradKk() const { return overlaps(); }
  GPTC_DEVICE Piece<T> u(int column) const {
    return inRecord(offsets.updates, valueSize).tile(0, column);
  }
  GPTC_DEVICE Piece<T> gradX(int column) const {
    return inRecord(offsets.errorGradient, valueSize).tile(0, column);
  }

  /// Computes the factors, and D in `square`. A thread takes a column of D.
  GPTC_DEVICE void weigh(Shared &shared) const {
    const int own = threadIdx.x;
    if (own < side) {
      const GatedDeltaRuleOperands::Gates gates = operands.gatesOf(place, own);
      shared.decay[own] = gates.decay;
      shared.beta[own] = gates.beta;
    }
    syncBlock();
    if (own < side) {
      float fromStart = 1, toRow = 0;
      for (int row = 0; row < side; ++row) {
        fromStart *= row <= own ? shared.decay[row] : 1;
        toRow = row < own ? 0 : row == own ? 1 : toRow * shared.decay[row];
        shared.square[row][own] = toRow;
      }
      shared.fromStart[own] = fromStart;
      shared.toEnd[own] = toRow;
    }
    syncBlock();
  }

  GPTC_DEVICE void saveFactors(const Shared &shared) const {
    if (const int own = threadIdx.x; own < side) {
      storeGlobal(factors() + own, shared.fromStart[own]);
      storeGlobal(factors() + side + own, shared.toEnd[own]);
      storeGlobal(factors() + 2 * side + own, shared.beta[own]);
    }
  }

  /// The first barrier also lets the block read what it wrote for the previous chunk.
  GPTC_DEVICE void loadFactors(Shared &shared) const {
    syncBlock();
    if (const int own = threadIdx.x; own < side) {
      shared.fromStart[own] = loadScalar(factors() + own);
      shared.toEnd[own] = loadScalar(factors() + side + own);
      shared.beta[own] = loadScalar(factors() + 2 * side + own);
      shared.ofError[own] = -shared.fromStart[own] * shared.beta[own];
    }
    syncBlock();
  }

  /// Adds Q S and K S for the slab of values at `column`.
  template <typename Float>
  GPTC_DEVICE void recall(Multiplier<T> &tiles, Piece<Float> state, int column, Sums &ofQ,
                          Sums &ofK) const {
    for (int key = 0; key < state.rows; key += side) {
      tiles.add(ofQ, q(key), state.tile(key, column));
      tiles.setLeft(k(key));
      tiles.addTo(ofK);
    }
  }

  /// Returns U for that slab, and turns K S into V - a · K S.
  GPTC_DEVICE Sums solve(Multiplier<T> &tiles, const Shared &shared, int column, Sums &ofK) const {
    const Piece<const T> values = v(column);
    Sums x{}, updates{};
    Sums::forEach([&](int r, int c) {
      const int row = Sums::row(r);
      ofK(r, c) = values.get(row, Sums::column(c)) - shared.fromStart[row] * ofK(r, c);
      x(r, c) = shared.beta[row] * ofK(r, c);
    });
    tiles.setLeft(inverse());
    tiles.setRight(x, values.rows, values.columns);
    tiles.addTo(updates);
    return updates;
  }

  const GatedDeltaRuleOperands &operands;
  const GatedDeltaRuleShape &shape;
  const CudaDeltaRecord &offsets;
  DeltaChunk place;
  char *record;
  int keySize, valueSize, keyHead;

private:
  template <typename Void>
  GPTC_DEVICE auto slabOf(Void *tensor, int64_t stride, int64_t head, int size, int column) const {
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    Element *first = static_cast<Element *>(tensor) + place.firstRow * stride + head * size;
    return Piece<Element>{first, stride, place.rows, size}.tile(0, column);
  }
  GPTC_DEVICE Piece<T> inRecord(int64_t offset, int columns) const {
    return {reinterpret_cast<T *>(record + offset), columns, place.rows, columns};
  }
  GPTC_DEVICE float *factors() const { return reinterpret_cast<float *>(record + offsets.factors); }
};

/// The head and the slab of values of a block that walks along a sequence.
struct Walk {
  GPTC_DEVICE explicit Walk(const GatedDeltaRuleShape &shape) {
    const auto slabs = static_cast<unsigned>((shape.valueSize + side - 1) / side);
    column = blockIdx.x % slabs * side;
    head = blockIdx.x / slabs % static_cast<unsigned>(shape.heads);
    sequence = blockIdx.x / slabs / static_cast<unsigned>(shape.heads);
  }

  int sequence, head, column;
};

} // namespace gptc::cuda::delta
