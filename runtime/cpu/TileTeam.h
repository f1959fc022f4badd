// The vocabulary of generated kernels, for an epilogue: on a strip of one tile of the product, and
// then once for each whole row.
#pragma once

#include "runtime/cpu/FusedMatmulKernel.h"
#include "runtime/cpu/Rows.h"

namespace gptc::cpu {

/// An accumulator for work that the other team does.
struct Elsewhere {
  template <typename... Values>
  GPTC_INLINE void add(const Values &...) const {}
  GPTC_INLINE float finish() const { return value; }

  float value = 0;
};

/// A tile's next elements lie in later rows, so it prefetches `Ahead` elements on.
template <int Count, int64_t Ahead>
struct TileLanes : Lanes<Count> {
  template <typename Storage>
  GPTC_INLINE auto load(const Storage *row) const {
    prefetch<Cache::Second>(row + this->first, Ahead * sizeof(Storage));
    return cpu::load<Count>(row + this->first);
  }
  template <typename Storage, typename Vector>
  GPTC_INLINE void store(Storage *row, Vector x) const {
    prefetch<Cache::Second>(row + this->first, Ahead * sizeof(Storage));
    cpu::store<Count>(row + this->first, x);
  }
};

/// Reduces a row's columns within the tile, and leaves that result for `FinishingTeam`.
template <typename Reduction>
struct PartialReduction : Reduction {
  GPTC_INLINE float finish() const { return *partial = Reduction::finish(); }

  float *partial;
};

/// What both teams know.
class EpilogueTeam {
public:
  explicit EpilogueTeam(const EpiloguePart &part) : part(part) {}

  int64_t firstRow() const { return part.firstRow; }
  int64_t endRow() const { return part.endRow; }
  int64_t rowStep() const { return 1; }

protected:
  static constexpr int rowsPerRecord = CpuEpilogueWorkspace::rowsPerRecord;

  float *record() const { return part.records + part.firstRow / rowsPerRecord * part.recordFloats; }
  float *partials(int64_t row, int number) const {
    return part.partials + (number * part.rows + row) * part.across;
  }

  EpiloguePart part;
};

template <EpilogueShape Shape, typename Element>
class TileTeam : public EpilogueTeam {
public:
  using EpilogueTeam::EpilogueTeam;

  template <int Count>
  GPTC_INLINE Floats product(int64_t row, Lanes<Count> lanes, int range) const {
    return load<Count>(static_cast<const Element *>(part.product) + row * part.stride +
                       range * Shape.columns + lanes.first);
  }

  template <typename Body>
  GPTC_INLINE void sweep(const Body &body) const {
    constexpr int tail = Shape.columns % vectorLanes;
    constexpr int64_t ahead = 4 * Shape.columns;
    int64_t first = part.firstColumn;
    if constexpr (Shape.columns >= vectorLanes) {
#pragma GCC unroll 1
      for (; first + vectorLanes <= part.endColumn; first += vectorLanes)
        body(TileLanes<vectorLanes, ahead>{{first}});
    }
    if constexpr (tail != 0)
      if (first < part.endColumn)
        body(TileLanes<tail, ahead>{{first}});
  }

  template <typename Number, typename Body>
  GPTC_INLINE void sweep(Number column, const Body &body) const {
    sweep(singlingOut(column, body));
  }

  GPTC_INLINE auto sum(int64_t row, int number) const { return partial<Sum>(row, number); }
  GPTC_INLINE auto max(int64_t row, int number) const { return partial<Max>(row, number); }
  GPTC_INLINE auto logSumExp(int64_t row, int number) const {
    return partial<LogSumExp>(row, number);
  }
  ColumnSum columnSum(int64_t offset) const {
    if (part.firstRow % rowsPerRecord == 0)
      ColumnSum::clear(record() + offset + part.firstColumn, part.endColumn - part.firstColumn);
    return ColumnSum(record() + offset);
  }
  Elsewhere scalarSum(int64_t) const { return {}; }
  template <typename Stored, typename Value>
  void storeScalar(Stored *, Value) const {}

  float expect(int64_t row, float /*actual*/, float guess) const {
    return part.again ? part.actuals[row] : guess;
  }

private:
  template <typename Reduction>
  GPTC_INLINE PartialReduction<Reduction> partial(int64_t row, int number) const {
    return {{}, partials(row, number) + part.tile};
  }
};

/// Takes the rows of one record. With `Checks`, it stores only each row's true value of what the
/// tiles guessed.
template <bool Checks>
class FinishingTeam : public EpilogueTeam {
public:
  using EpilogueTeam::EpilogueTeam;

  template <int Count>
  Floats product(int64_t row, Lanes<Count> lanes, int range) const;
  template <typename... Arguments>
  void sweep(const Arguments &...) const {}

  Elsewhere sum(int64_t row, int number) const { return combine<Sum>(row, number); }
  Elsewhere max(int64_t row, int number) const { return combine<Max>(row, number); }
  Elsewhere logSumExp(int64_t row, int number) const { return combine<LogSumExp>(row, number); }
  Elsewhere columnSum(int64_t) const { return {}; }
  auto scalarSum([[maybe_unused]] int64_t offset) const {
    if constexpr (Checks)
      return Elsewhere();
    else
      return ScalarSum(record() + offset);
  }
  template <typename Stored, typename Value>
  void storeScalar([[maybe_unused]] Stored *destination, [[maybe_unused]] Value x) const {
    if constexpr (!Checks)
      cpu::storeScalar(destination, x);
  }

  float expect(int64_t row, float actual, [[maybe_unused]] float guess) const {
    if constexpr (Checks) {
      part.actuals[row] = actual;
      if (__builtin_bit_cast(int32_t, actual) != __builtin_bit_cast(int32_t, guess))
        __atomic_store_n(part.misguessed, 1, __ATOMIC_RELAXED);
    }
    return actual;
  }

private:
  template <typename Reduction>
  Elsewhere combine(int64_t row, int number) const {
    const float *ofTiles = partials(row, number);
    Reduction reduction;
    int64_t tile = 0;
    for (; tile + vectorLanes <= part.across; tile += vectorLanes)
      reduction.add(Lanes<vectorLanes>{tile}, load(ofTiles + tile));
    for (; tile < part.across; ++tile)
      reduction.add(Lanes<1>{tile}, load<1>(ofTiles + tile));
    return {reduction.finish()};
  }
};

} // namespace gptc::cpu
