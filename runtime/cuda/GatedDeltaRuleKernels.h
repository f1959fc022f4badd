// The device code of the gated delta rule. Only the kernels that carry the state or its gradient
// walk along the sequence, and the state's columns are independent, so they take a slab each. The
// others take a chunk each. Nothing is added atomically.
#pragma once

#include "runtime/cuda/DeltaChunks.h"

namespace gptc::cuda {
namespace delta {

/// Computes the factors, P, N and M⁻¹, none of which depends on the state.
template <typename T>
__global__ void __launch_bounds__(threads, 1) invertChunks(DeltaArguments arguments) {
  const auto chunk = Chunk<T>::ofBlock(arguments);
  Shared &shared = Shared::of<T>();
  chunk.weigh(shared);
  chunk.saveFactors(shared);

  Multiplier<T> tiles;
  Sums scores{}, overlaps{};
  for (int key = 0; key < chunk.keySize; key += side) {
    tiles.template add<Transposes::Right>(scores, chunk.q(key), chunk.k(key));
    tiles.setLeft(chunk.k(key));
    tiles.template addTo<Transposes::Right>(overlaps);
  }
  Sums::forEach([&](int r, int c) {
    const int row = Sums::row(r), column = Sums::column(c);
    float &element = shared.square[row][column];
    scores(r, c) *= element;
    overlaps(r, c) *= column < row ? element : 0;
    element = shared.beta[row] * overlaps(r, c);
  });
  scores.write(chunk.scores());
  if (chunk.shape.backward)
    overlaps.write(chunk.overlaps());
  syncBlock();

  // A thread finds a column of the inverse by forward substitution, in fp32.
  const int own = threadIdx.x;
  if (own >= chunk.place.rows)
    return;
  float column[side];
  GPTC_UNROLL
  for (int row = 0; row < side; ++row) {
    column[row] = row == own ? 1 : 0;
    GPTC_UNROLL
    for (int known = 0; known < row; ++known)
      column[row] -= shared.square[row][known] * column[known];
    chunk.inverse().set(row, own, column[row]);
  }
}

/// Computes O and the states.
template <typename T>
__global__ void __launch_bounds__(threads, 1) carryStates(DeltaArguments arguments) {
  const GatedDeltaRuleOperands &operands = arguments.operands;
  const GatedDeltaRuleShape &shape = operands.shape;
  const Walk walk(shape);
  Shared &shared = Shared::of<T>();
  Multiplier<T> tiles;
  for (int64_t index = 0; index < shape.chunks(); ++index) {
    const Chunk<T> chunk(arguments, walk.sequence, walk.head, index);
    chunk.loadFactors(shared);
    float *kept = operands.states +
                  (shape.cached ? walk.head : operands.numberOf(chunk.place)) * shape.stateFloats();
    const Piece<float> state = chunk.stateAt(kept, index > 0 || operands.boundaries.continues());
    const Piece<float> next = shape.cached
                                  ? chunk.stateAt(kept, true)
                                  : chunk.stateAt(kept + shape.stateFloats(), !chunk.isLast());
    for (int key = 0; !shape.cached && index == 0 && key < chunk.keySize; key += side)
      Sums{}.write(chunk.stateAt(kept, true).tile(key, walk.column));

    Sums o{}, recalled{};
    chunk.recall(tiles, state, walk.column, o, recalled);
    Sums u = chunk.solve(tiles, shared, walk.column, recalled);
    const Piece<T> result = chunk.valuesIn(operands.o, shape.strideO, walk.column);
    o.scaleRows(shared.fromStart);
    tiles.setLeft(chunk.scores());
    tiles.setRight(u, result.rows, result.columns);
    tiles.addTo(o);
    o.write(result);

    for (int key = 0; key < next.rows; key += side) {
      Sums sums{};
      sums.read(state.tile(key, walk.column), shared.fromStart[side - 1]);
      tiles.setLeft(chunk.k(key), shared.toEnd);
      tiles.template addTo<Transposes::Left>(sums);
      sums.write(next.tile(key, walk.column));
    }
  }
}

/// Computes dX, dV and the gradients of the states.
template <typename T>
__global__ void __launch_bounds__(threads, 1) carryGradients(DeltaArguments arguments) {
  const GatedDeltaRuleShape &shape = arguments.operands.shape;
  const Walk walk(shape);
  Shared &shared = Shared::of<T>();
  Multiplier<T> tiles;
  for (int64_t index = shape.chunks(); index-- > 0;) {
    const Chunk<T> chunk(arguments, walk.sequence, walk.head, index);
    chunk.loadFactors(shared);
    const Piece<float> after = chunk.stateGradient(), before = chunk.stateGradient(true);
    const Piece<const T> gradO = chunk.gradO(walk.column);

    Sums gradU{}, gradX{};
    for (int key = 0; key < after.rows; key += side)
      tiles.add(gradU, chunk.k(key), after.tile(key, walk.column));
    gradU.scaleRows(shared.toEnd);
    tiles.template add<Transposes::Left>(gradU, chunk.scores(), gradO);
    tiles.setLeft(chunk.inverse());
    tiles.setRight(gradU, gradO.rows, gradO.columns);
    tiles.template addTo<Transposes::Left>(gradX);
    gradX.write(chunk.gradX(walk.column));

    for (int key = 0; key < before.rows; key += side) {
      Sums sums{};
      sums.read(after.tile(key, walk.column), shared.fromStart[side - 1]);
      tiles.template add<Transposes::Left>(sums, chunk.q(key), gradO, shared.fromStart);
      tiles.setLeft(chunk.k(key), shared.ofError);
      tiles.setRight(gradX, gradO.rows, gradO.columns);
      tiles.template addTo<Transposes::Left>(sums);
      sums.write(before.tile(key, walk.column));
    }
    gradX.scaleRows(shared.beta);
    gradX.write(chunk.valuesIn(arguments.operands.gradV, shape.strideGradV, walk.column));
  }
}

/// A thread's shares of the gradients of β, ln a and ln z, for its two rows.
struct RowTerms {
  enum Kind { Beta, FromStart, ToEnd };

  GPTC_DEVICE void share(Shared &shared) const {
    GPTC_UNROLL
    for (int i = 0; i < 3 * Sums::rows; ++i) {
      const float sum = reduceLanes<4>(wholeWarp, of[i / Sums::rows][i % Sums::rows], Add());
      if (laneOfWarp() % 4 == 0)
        shared.halfSums[i / Sums::rows][Sums::firstColumn() > 0][Sums::row(i % Sums::rows)] = sum;
    }
    syncBlock();
  }
  static GPTC_DEVICE float total(const Shared &shared, Kind kind, int row) {
    return shared.halfSums[kind][0][row] + shared.halfSums[kind][1][row];
  }

  float of[3][Sums::rows] = {};
};

/// A token's dG sums the terms of all the decays that pass it. `square` holds the terms of D, and
/// `ofState` is that of the whole chunk's decay.
template <typename T>
GPTC_DEVICE void writeGates(const Chunk<T> &chunk, Shared &shared, float ofState) {
  const int own = threadIdx.x;
  if (own < side) {
    float below = RowTerms::total(shared, RowTerms::ToEnd, own);
    for (int row = side - 1; row > own; --row)
      shared.square[row][own] = below += shared.square[row][own];
  }
  syncBlock();
  if (own >= chunk.place.rows)
    return;
  float sum = ofState;
  for (int other = 0; other < side; ++other)
    sum += other < own ? shared.square[own][other]
                       : RowTerms::total(shared, RowTerms::FromStart, other);
  const int64_t gate = chunk.operands.gateOf(chunk.place, own);
  storeGlobal(chunk.operands.gradLogDecay + gate, sum);
  storeGlobal(chunk.operands.gradBeta + gate, RowTerms::total(shared, RowTerms::Beta, own));
}

/// Computes U again, then dG, dβ and the head's gradients of Q Kᵀ and K Kᵀ.
template <typename T>
__global__ void __launch_bounds__(threads, 1) findGateGradients(DeltaArguments arguments) {
  const auto chunk = Chunk<T>::ofBlock(arguments);
  Shared &shared = Shared::of<T>();
  chunk.weigh(shared);
  const Piece<const float> state = chunk.savedState();
  const Piece<float> after = chunk.stateGradient();

  Multiplier<T> tiles;
  Sums gradP{}, gradMinusA{};
  RowTerms terms;
  for (int column = 0; column < chunk.valueSize; column += side) {
    const Piece<const T> gradO = chunk.gradO(column);
    const Piece<T> gradX = chunk.gradX(column);
    Sums ofQ{}, ofK{}, ofAfter{};
    chunk.recall(tiles, state, column, ofQ, ofK);
    Sums::forEach([&](int r, int c) {
      const int i = Sums::row(r), j = Sums::column(c);
      terms.of[RowTerms::FromStart][r] +=
          shared.fromStart[i] *
          (gradO.get(i, j) * ofQ(r, c) - shared.beta[i] * gradX.get(i, j) * ofK(r, c));
    });
    Sums u = chunk.solve(tiles, shared, column, ofK);
    Sums::forEach([&](int r, int c) {
      terms.of[RowTerms::Beta][r] += gradX.get(Sums::row(r), Sums::column(c)) * ofK(r, c);
    });
    u.write(chunk.u(column));
    tiles.setRight(u, gradO.rows, gradO.columns);
    tiles.setLeft(gradO);
    tiles.template addTo<Transposes::Right>(gradP);
    tiles.setLeft(gradX);
    tiles.template addTo<Transposes::Right>(gradMinusA);

    for (int key = 0; key < after.rows; key += side)
      tiles.add(ofAfter, chunk.k(key), after.tile(key, column));
    Sums::forEach([&](int r, int c) {
      terms.of[RowTerms::ToEnd][r] += shared.toEnd[Sums::row(r)] * ofAfter(r, c) * u(r, c);
    });
  }
  float ofState = 0;
  if (!chunk.isFirst() && !chunk.isLast())
    for (int i = threadIdx.x; i < chunk.keySize * chunk.valueSize; i += threads)
      ofState += loadScalar(after.data + i) * loadScalar(state.data + i);
  ofState = ThreadGroup<threads>::reduce(ofState, Add()) * shared.fromStart[side - 1];

  Sums::forEach([&](int r, int c) {
    const int i = Sums::row(r), j = Sums::column(c);
    const float decay = shared.square[i][j],
                ofBeta = -gradMinusA(r, c) * chunk.overlaps().get(i, j);
    terms.of[RowTerms::Beta][r] += ofBeta;
    shared.square[i][j] = gradP(r, c) * chunk.scores().get(i, j) + shared.beta[i] * ofBeta;
    gradP(r, c) *= decay;
    gradMinusA(r, c) *= j < i ? -shared.beta[i] * decay : 0;
  });
  gradP.write(chunk.gradQk());
  gradMinusA.write(chunk.gradKk());
  terms.share(shared);
  writeGates(chunk, shared, ofState);
}

/// Sums a slab of dQ and dK over the heads that share them.
template <typename T>
__global__ void __launch_bounds__(threads, 1) findKeyGradients(DeltaArguments arguments) {
  const GatedDeltaRuleOperands &operands = arguments.operands;
  const GatedDeltaRuleShape &shape = operands.shape;
  const auto slabs = static_cast<unsigned>((shape.keySize + side - 1) / side);
  const auto chunks = static_cast<unsigned>(shape.chunks());
  const int key = blockIdx.x % slabs * side, index = blockIdx.x / slabs % chunks;
  const int64_t group = blockIdx.x / slabs / chunks, sequence = group / shape.keyHeads;
  const int64_t firstHead = group % shape.keyHeads * shape.group();

  Shared &shared = Shared::of<T>();
  Multiplier<T> tiles;
  Sums gradQ{}, gradK{};
  for (int64_t head = firstHead; head < firstHead + shape.group(); ++head) {
    const Chunk<T> chunk(arguments, sequence, head, index);
    chunk.loadFactors(shared);
    tiles.add(gradK, chunk.gradKk(), chunk.k(key));
    tiles.template addTo<Transposes::Left>(gradK);
    tiles.setLeft(chunk.gradQk());
    tiles.addTo(gradQ);
    tiles.setRight(chunk.q(key));
    tiles.template addTo<Transposes::Left>(gradK);
    for (int column = 0; column < chunk.valueSize; column += side) {
      if (!chunk.isFirst()) {
        tiles.template add<Transposes::Right>(
            gradQ, chunk.gradO(column), chunk.savedState().tile(key, column), shared.fromStart);
        tiles.setLeft(chunk.gradX(column), shared.ofError);
        tiles.template addTo<Transposes::Right>(gradK);
      }
      if (!chunk.isLast())
        tiles.template add<Transposes::Right>(
            gradK, chunk.u(column), chunk.stateGradient().tile(key, column), shared.toEnd);
    }
  }
  const Chunk<T> chunk(arguments, sequence, firstHead, index);
  gradQ.write(chunk.keysIn(operands.gradQ, shape.strideGradQ, key));
  gradK.write(chunk.keysIn(operands.gradK, shape.strideGradK, key));
}

} // namespace delta

template <bool Backward, typename T = float>
std::unique_ptr<Kernel> makeGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape) {
  using enum DeltaStage::Blocks;
  using Tiles = delta::Multiplier<T>;
  constexpr int sharedBytes = Tiles::sharedBytes + sizeof(delta::Shared);
  const DeltaStage invert{HeadChunks, kernelEntry<delta::invertChunks<T>>()};
  if constexpr (Backward)
    return createGatedDeltaRule(device, shape,
                                {invert,
                                 {HeadValueSlabs, kernelEntry<delta::carryGradients<T>>()},
                                 {HeadChunks, kernelEntry<delta::findGateGradients<T>>()},
                                 {KeyHeadChunkSlabs, kernelEntry<delta::findKeyGradients<T>>()}},
                                sharedBytes, Tiles::tensorCores);
  else
    return createGatedDeltaRule(device, shape,
                                {invert, {HeadValueSlabs, kernelEntry<delta::carryStates<T>>()}},
                                sharedBytes, Tiles::tensorCores);
}

} // namespace gptc::cuda
