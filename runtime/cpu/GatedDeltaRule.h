// The gated delta rule in chunks; docs/internals/recurrence.md has the formulas and their letters.
// A task walks along one sequence with the heads that share a key head, so that they share the
// products of Q and K, and one task sums dQ and dK.
#pragma once

#include "runtime/cpu/DeltaTiles.h"
#include "runtime/cpu/RecurrentKernels.h"

#include <new>

namespace gptc::cpu {
namespace delta {

/// What both directions compute of a chunk.
template <int KeySize, int ValueSize, typename Element>
struct Chunk {
  using Operands = GatedDeltaRuleOperands;
  using Keys = Matrix<chunkRows, KeySize>;
  using Values = Matrix<chunkRows, ValueSize>;
  using State = Matrix<KeySize, ValueSize>;

  template <typename Void>
  static auto *headOf(Void *tensor, int64_t stride, const DeltaChunk &chunk, int64_t column) {
    using Stored = std::conditional_t<std::is_const_v<Void>, const Element, Element>;
    return static_cast<Stored *>(tensor) + chunk.firstRow * stride + column;
  }

  /// The states that a task carries from chunk to chunk follow its other tiles.
  static State *statesIn(void *scratch, const GatedDeltaRuleShape &shape) {
    void *after =
        static_cast<char *>(scratch) + deltaTilesBytes(KeySize, ValueSize, shape.backward);
    auto *states = new (after) State[shape.group()];
    for (int64_t member = 0; member < shape.group(); ++member)
      states[member].clear();
    return states;
  }

  void readKeyHead(const Operands &operands, const DeltaChunk &chunk, int64_t keyHead) {
    const GatedDeltaRuleShape &shape = operands.shape;
    rows = chunk.rows;
    q.read(headOf(operands.q, shape.strideQ, chunk, keyHead * KeySize), shape.strideQ, rows);
    k.read(headOf(operands.k, shape.strideK, chunk, keyHead * KeySize), shape.strideK, rows);
    kTransposed.transposeFrom(k, rows);
    setLowerProduct(q, kTransposed, qk, rows);
    setLowerProduct(k, kTransposed, kk, rows);
  }

  /// Computes U. `depth` is 0 if the state is known to be zero.
  void solve(const Operands &operands, const DeltaChunk &chunk, const State &state, int depth) {
    weigh(operands, chunk);
    const int64_t stride = operands.shape.strideV;
    v.read(headOf(operands.v, stride, chunk, chunk.head * ValueSize), stride, rows);
    setProduct(k, state, recalled, rows, depth);
    recalled.scaleRows(rows, fromStart);
    u.fill(rows, [&](int row, auto lanes) {
      return (v.at(row, lanes) - recalled.at(row, lanes)) * beta[row];
    });
    substitute<Left::Plain>(minusA, u, rows);
  }

  void weigh(const Operands &operands, const DeltaChunk &chunk) {
    for (int row = 0; row < rows; ++row) {
      const Operands::Gates gates = operands.gatesOf(chunk, row);
      beta[row] = gates.beta;
      fromStart[row] = row ? fromStart[row - 1] * gates.decay : gates.decay;
      Square::sweep([&](auto lanes) {
        const Ints before = lanes.columns() < row, upTo = lanes.columns() <= row;
        const Floats decayed = row ? decays.at(row - 1, lanes) * gates.decay : Floats{};
        const Floats decay = before ? decayed : upTo ? splat(1.0F) : Floats{};
        decays.set(row, lanes, decay);
        p.set(row, lanes, upTo ? qk.at(row, lanes) * decay : Floats{});
        minusA.set(row, lanes, before ? kk.at(row, lanes) * decay * -gates.beta : Floats{});
      });
    }
  }

  const float *toEnd() const { return decays[rows - 1]; }
  float wholeDecay() const { return fromStart[rows - 1]; }

  Keys q, k;
  Matrix<KeySize, chunkRows> kTransposed;
  Square qk, kk, decays, p, minusA;
  Values v, u, recalled; ///< `recalled` is a · K S.
  float beta[chunkRows], fromStart[chunkRows];
  int rows;
};

template <int KeySize, int ValueSize, typename Element>
class Forward : Chunk<KeySize, ValueSize, Element> {
  using Base = Chunk<KeySize, ValueSize, Element>;
  using Base::rows, Base::u;
  using typename Base::Operands, typename Base::State;

public:
  static void run(const Operands &operands, int64_t sequence, int64_t keyHead, void *scratch) {
    static_assert(sizeof(Forward) <= deltaTilesBytes(KeySize, ValueSize, /*backward=*/false));
    const GatedDeltaRuleShape &shape = operands.shape;
    Forward &tiles = *new (scratch) Forward;
    State *states = Base::statesIn(scratch, shape);
    for (int64_t index = 0; index < shape.chunks(); ++index) {
      tiles.readKeyHead(operands, operands.chunk(sequence, 0, index), keyHead);
      for (int64_t member = 0; member < shape.group(); ++member)
        tiles.step(operands, operands.chunk(sequence, keyHead * shape.group() + member, index),
                   states[member]);
    }
  }

private:
  void step(const Operands &operands, const DeltaChunk &chunk, State &state) {
    const GatedDeltaRuleShape &shape = operands.shape;
    const bool first = chunk.index == 0, last = chunk.index + 1 == shape.chunks();
    float *kept = operands.states +
                  (shape.cached ? chunk.head : operands.numberOf(chunk)) * shape.stateFloats();
    if (!shape.cached)
      state.write(kept, ValueSize, KeySize);
    else if (first && operands.boundaries.continues())
      state.read(kept, ValueSize, KeySize);

    const int depth = first && !operands.boundaries.continues() ? 0 : KeySize;
    this->solve(operands, chunk, state, depth);
    auto &o = this->v;
    setProduct(this->q, state, o, rows, depth);
    o.scaleRows(rows, this->fromStart);
    addTriangularProduct<Left::Plain>(this->p, u, o, rows);
    o.write(Base::headOf(operands.o, shape.strideO, chunk, chunk.head * ValueSize), shape.strideO,
            rows);
    if (last && !shape.cached)
      return;

    u.scaleRows(rows, this->toEnd());
    state.scale(this->wholeDecay());
    addProduct(this->kTransposed, u, state, KeySize, rows);
    if (last)
      state.write(kept, ValueSize, KeySize);
  }
};

template <int KeySize, int ValueSize, typename Element>
class Backward : Chunk<KeySize, ValueSize, Element> {
  using Base = Chunk<KeySize, ValueSize, Element>;
  using Base::rows, Base::q, Base::k, Base::u, Base::beta, Base::fromStart, Base::headOf;
  using typename Base::Operands, typename Base::State;

public:
  static void run(const Operands &operands, int64_t sequence, int64_t keyHead, void *scratch) {
    static_assert(sizeof(Backward) <= deltaTilesBytes(KeySize, ValueSize, /*backward=*/true));
    const GatedDeltaRuleShape &shape = operands.shape;
    Backward &tiles = *new (scratch) Backward;
    State *gradients = Base::statesIn(scratch, shape);
    for (int64_t index = shape.chunks(); index-- > 0;) {
      tiles.beginKeyHead(operands, operands.chunk(sequence, 0, index), keyHead);
      for (int64_t member = 0; member < shape.group(); ++member)
        tiles.step(operands, operands.chunk(sequence, keyHead * shape.group() + member, index),
                   gradients[member]);
      tiles.finishKeyHead(operands, operands.chunk(sequence, 0, index), keyHead);
    }
  }

private:
  void beginKeyHead(const Operands &operands, const DeltaChunk &chunk, int64_t keyHead) {
    this->readKeyHead(operands, chunk, keyHead);
    gradQ.clear(rows);
    gradK.clear(rows);
    gradQk.clear(rows);
    gradKk.clear(rows);
  }

  void finishKeyHead(const Operands &operands, const DeltaChunk &chunk, int64_t keyHead) {
    addTriangularProduct<Left::Plain>(gradQk, k, gradQ, rows);
    addTriangularProduct<Left::Transposed>(gradQk, q, gradK, rows);
    addTriangularProduct<Left::Plain>(gradKk, k, gradK, rows);
    addTriangularProduct<Left::Transposed>(gradKk, k, gradK, rows);
    const int64_t strideQ = operands.shape.strideGradQ, strideK = operands.shape.strideGradK;
    gradQ.write(headOf(operands.gradQ, strideQ, chunk, keyHead * KeySize), strideQ, rows);
    gradK.write(headOf(operands.gradK, strideK, chunk, keyHead * KeySize), strideK, rows);
  }

  /// `gradState` comes as the gradient of the state after the chunk, and leaves as that of the
  /// state before it. The first chunk's state is zero, and so is the last chunk's `gradState`.
  void step(const Operands &operands, const DeltaChunk &chunk, State &gradState) {
    const GatedDeltaRuleShape &shape = operands.shape;
    const bool first = chunk.index == 0, last = chunk.index + 1 == shape.chunks();
    const int64_t column = chunk.head * ValueSize;
    state.read(operands.savedStates + operands.numberOf(chunk) * shape.stateFloats(), ValueSize,
               KeySize);
    this->solve(operands, chunk, state, first ? 0 : KeySize);
    findErrorGradient(gradState, last, headOf(operands.gradO, shape.strideO, chunk, column),
                      shape.strideO);

    for (int row = 0; row < rows; ++row) {
      const float ofRecalled = gradX.dot(row, this->recalled);
      gradBeta[row] = gradX.dot(row, this->v) - ofRecalled;
      ofFromStart[row] = -beta[row] * ofRecalled;
    }
    gradX.scaleRows(rows, beta);
    gradX.write(headOf(operands.gradV, shape.strideGradV, chunk, column), shape.strideGradV, rows);

    if (!last) {
      u.scaleRows(rows, this->toEnd());
      stateTransposed.transposeFrom(gradState);
      addProduct(u, stateTransposed, gradK, rows, ValueSize);
    }
    if (!first)
      passThroughState(gradState);
    finishGates(operands, chunk);
  }

  /// Computes dX, and the products of dO and dX with Uᵀ.
  void findErrorGradient(const State &gradState, bool last, const Element *source, int64_t stride) {
    gradO.read(source, stride, rows);
    setProduct(k, gradState, gradX, rows, last ? 0 : KeySize);
    gradX.scaleRows(rows, this->toEnd());
    for (int row = 0; row < chunkRows; ++row)
      ofToEnd[row] = row < rows ? gradX.dot(row, u) : 0;
    addTriangularProduct<Left::Transposed>(this->p, gradO, gradX, rows);
    substitute<Left::Transposed>(this->minusA, gradX, rows);
    uTransposed.transposeFrom(u, rows);
    setLowerProduct(gradO, uTransposed, gradP, rows);
    setLowerProduct(gradX, uTransposed, gradMinusA, rows);
  }

  /// The terms that come from reading the state. `gradX` holds dV.
  void passThroughState(State &gradState) {
    gradO.scaleRows(rows, fromStart);
    gradX.fill(rows, [&](int row, auto lanes) { return gradX.at(row, lanes) * -fromStart[row]; });
    stateTransposed.transposeFrom(state);
    setProduct(gradO, stateTransposed, term, rows, ValueSize);
    addProduct(gradX, stateTransposed, gradK, rows, ValueSize);
    gradQ.fill(rows,
               [&](int row, auto lanes) { return gradQ.at(row, lanes) + term.at(row, lanes); });
    for (int row = 0; row < rows; ++row)
      ofFromStart[row] += term.dot(row, q);

    gradState.scale(this->wholeDecay());
    float carried = 0;
    for (int row = 0; row < KeySize; ++row)
      carried += gradState.dot(row, state);
    ofFromStart[rows - 1] += carried;
    addProduct<Left::Transposed>(q, gradO, gradState, KeySize, rows);
    addProduct(this->kTransposed, gradX, gradState, KeySize, rows);
  }

  /// Writes dG and dβ, and adds this head's share to the gradients of Q Kᵀ and K Kᵀ. A token's dG
  /// sums the terms of all the decays that pass it, which `ofToEnd` collects from the last row up.
  void finishGates(const Operands &operands, const DeltaChunk &chunk) {
    float fromBefore = 0;
    for (int row = rows; row-- > 0;) {
      Floats ofBeta{}, passing{};
      Square::sweep([&](auto lanes) {
        const Ints before = lanes.columns() < row, upTo = lanes.columns() <= row;
        const Floats decay = this->decays.at(row, lanes);
        const Floats ofQk = upTo ? gradP.at(row, lanes) * decay : Floats{};
        const Floats ofOverlap = before ? -gradMinusA.at(row, lanes) * decay : Floats{};
        gradQk.set(row, lanes, gradQk.at(row, lanes) + ofQk);
        gradKk.set(row, lanes, gradKk.at(row, lanes) + ofOverlap * beta[row]);
        const Floats betaTerm = before ? ofOverlap * this->kk.at(row, lanes) : Floats{};
        const Floats total =
            load(ofToEnd + lanes.first) + ofQk * this->qk.at(row, lanes) + betaTerm * beta[row];
        store(ofToEnd + lanes.first, total);
        ofBeta += betaTerm;
        passing += before ? total : Floats{};
      });
      fromBefore += ofFromStart[row];
      operands.gradLogDecay[operands.gateOf(chunk, row)] = fromBefore + sumOfLanes(passing);
      operands.gradBeta[operands.gateOf(chunk, row)] = gradBeta[row] + sumOfLanes(ofBeta);
    }
  }

  typename Base::Keys gradQ, gradK, term;
  typename Base::Values gradO, gradX;
  Matrix<ValueSize, chunkRows> uTransposed;
  Square gradP, gradMinusA, gradQk, gradKk;
  State state;
  Matrix<ValueSize, KeySize> stateTransposed;
  float gradBeta[chunkRows];
  /// The gradients of the logarithms of a and z.
  float ofFromStart[chunkRows], ofToEnd[chunkRows];
};

} // namespace delta

template <int KeySize, int ValueSize, bool Backward, typename Element = float>
std::unique_ptr<Kernel> makeGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape) {
  using Pass = std::conditional_t<Backward, delta::Backward<KeySize, ValueSize, Element>,
                                  delta::Forward<KeySize, ValueSize, Element>>;
  return makeGatedDeltaRule(device, shape, Pass::run);
}

} // namespace gptc::cpu
