// The vocabulary of generated kernels, for an epilogue that runs on one staged tile of a product.
// Four warps take 32 rows each, and a team of four threads works on one row at a time.
#pragma once

#include "runtime/cuda/FusedMatmul.h"
#include "runtime/cuda/RowSums.h"
#include "runtime/cuda/StagedTile.h"

namespace gptc::cuda {

inline constexpr int epilogueTileRows = 4 * CudaEpilogueWorkspace::rowsPerRecord;

/// A tile's place in the result, counted in tiles.
struct TilePlace {
  int down, across;

  /// Tiles are numbered down each column of a band of `band` rows, whose part of A stays in cache.
  static GPTC_DEVICE TilePlace of(int number, int down, int across, int band) {
    const int first = number / (band * across) * band, inBand = number % (band * across);
    const int height = down - first < band ? down - first : band;
    return {first + inBand % height, inBand / height};
  }
};

/// Eight columns of a tile. Those past the end of the row load its last columns again and store
/// nothing, so that no branch keeps the loads of several steps apart.
template <bool Marked>
struct TileSlice : SweepSlice<8, false, Marked> {
  int columnInTile;
  bool inside;

  template <typename Stored, typename T>
  GPTC_DEVICE void store(Stored *row, const Vector<T, 8> &value) const {
    if (inside)
      Slice<8>::store(row, value);
  }
};

/// An accumulator for work that another of the fused form's kernels does.
struct Elsewhere {
  template <typename... Values>
  GPTC_DEVICE void add(const Values &...) const {}
  GPTC_DEVICE float finish() const { return 0; }
};

/// The rows and columns of a tile that one thread works on.
template <typename Epilogue, int TileColumns>
class TileLayout {
public:
  using Group = ThreadGroup<4>;
  static constexpr int columns = Epilogue::shape.columns;
  static constexpr int width = TileColumns / Epilogue::shape.parts, steps = width / 32;
  static constexpr int warpRows = CudaEpilogueWorkspace::rowsPerRecord;
  static_assert(width % 32 == 0 && columns % 8 == 0);

  GPTC_DEVICE TileLayout(const EpilogueArguments &arguments, TilePlace place)
      : arguments(arguments), place(place), rowOfWarp(int64_t{place.down} * epilogueTileRows +
                                                      threadIdx.x / warpThreads % 4 * warpRows) {}

  GPTC_DEVICE int64_t firstRow() const { return rowOfWarp + laneOfWarp() / 4; }
  GPTC_DEVICE int64_t endRow() const {
    return rowOfWarp + warpRows < arguments.rows ? rowOfWarp + warpRows : arguments.rows;
  }
  GPTC_DEVICE int64_t rowStep() const { return warpThreads / 4; }

  template <bool Marked = false>
  GPTC_DEVICE TileSlice<Marked> slice(int step) const {
    const int inTile = step * 32 + Group::member() * 8, column = place.across * width + inTile;
    const bool inside = columns % width == 0 || column < columns;
    return {{{step, inside ? column : columns - 8}}, inTile, inside};
  }

  template <typename Stored, typename T>
  GPTC_DEVICE void storeScalar(Stored *, T) const {}
  GPTC_DEVICE Elsewhere scalarSum(int64_t) const { return {}; }

  const EpilogueArguments &arguments;
  const TilePlace place;
  const int64_t rowOfWarp;
};

/// Reduces a row's columns within the tile, and leaves that result for `FinishingTeam`.
template <typename Reduction>
class PartialReduction {
public:
  GPTC_DEVICE explicit PartialReduction(float *partial) : partial(partial) {}

  template <typename Lanes>
  GPTC_DEVICE void add(Lanes lanes, const Vector<float, 8> &values) {
    if (lanes.inside)
      reduction.add(lanes, values);
  }
  GPTC_DEVICE float finish() const {
    const float ofTile = reduction.finish();
    if (threadIdx.x % 4 == 0)
      storeGlobal(partial, ofTile);
    return 0;
  }

private:
  Reduction reduction;
  float *partial;
};

/// Each warp writes the sums of its rows to a record of its own.
template <typename Layout>
class TileColumnSum {
public:
  GPTC_DEVICE TileColumnSum(const Layout &layout, int64_t offset)
      : layout(layout), offset(offset) {}

  GPTC_DEVICE void add(Slice<8> lanes, const Vector<float, 8> &values) {
    totals[lanes.step] = totals[lanes.step] + values;
  }
  GPTC_DEVICE void finish() const {
    if (layout.rowOfWarp >= layout.arguments.rows)
      return;
    float *record = layout.arguments.records + offset +
                    layout.rowOfWarp / Layout::warpRows * layout.arguments.recordFloats;
    GPTC_UNROLL
    for (int step = 0; step < Layout::steps; ++step) {
      // Each exchange halves a thread's columns, until the eight teams have one each.
      Vector<float, 8> sums = totals[step];
      GPTC_UNROLL
      for (int half = 4; half > 0; half /= 2) {
        const bool upper = laneOfWarp() & (4 * half);
        GPTC_UNROLL
        for (int i = 0; i < half; ++i)
          sums[i] = (upper ? sums[half + i] : sums[i]) +
                    shuffleXor(wholeWarp, upper ? sums[i] : sums[half + i], 4 * half);
      }
      if (const auto lanes = layout.slice(step); lanes.inside)
        storeGlobal(record + lanes.firstColumn + laneOfWarp() / 4, sums[0]);
    }
  }

private:
  const Layout &layout;
  int64_t offset;
  Vector<float, 8> totals[Layout::steps] = {};
};

template <typename Epilogue, typename Staged>
class TileTeam : public TileLayout<Epilogue, Staged::columns> {
  using Layout = TileLayout<Epilogue, Staged::columns>;
  using Element = typename Staged::Element;
  using Layout::arguments;

public:
  GPTC_DEVICE TileTeam(const EpilogueArguments &arguments, TilePlace place, Staged staged)
      : Layout(arguments, place), staged(staged) {}

  template <typename Lanes>
  GPTC_DEVICE Vector<float, 8> product(int64_t row, Lanes lanes, int part) const {
    return unpackPairs<Element>(wordAt(row, lanes.columnInTile, part));
  }

  template <typename Body>
  GPTC_DEVICE void sweep(Body body) const {
    sweepFrom<0, false>(body);
  }
  template <typename Number, typename Body>
  GPTC_DEVICE void sweep(Number column, Body body) const {
    const int first = this->place.across * Layout::width;
    if (column >= first && column < first + Layout::width)
      sweepFrom<0, true>(body);
    else
      sweepFrom<0, false>(body);
  }

  GPTC_DEVICE auto sum(int64_t row, int number) const { return partial<Sum<Layout>>(row, number); }
  GPTC_DEVICE auto max(int64_t row, int number) const {
    return partial<Largest<Layout>>(row, number);
  }
  GPTC_DEVICE auto fastLogSumExp(int64_t row, int number) const {
    return partial<LogSumExp<Layout, true>>(row, number);
  }
  GPTC_DEVICE TileColumnSum<Layout> columnSum(int64_t offset) const { return {*this, offset}; }

  GPTC_DEVICE float expect(int64_t row, float /*actual*/, float guess) const {
    return arguments.again ? loadScalar(arguments.actuals + row) : guess;
  }

  /// Copies the tile to the product's buffer, if anything needs it there.
  GPTC_DEVICE void keepProduct() const {
    GPTC_UNROLL_BY(1)
    for (int64_t row = this->firstRow(); Epilogue::shape.keepsProduct && row < this->endRow();
         row += this->rowStep()) {
      constexpr int count = Epilogue::shape.parts * Layout::steps;
      const auto words = makeVector<count>([&](int i) {
        return wordAt(row, this->slice(i % Layout::steps).columnInTile, i / Layout::steps);
      });
      Element *start = static_cast<Element *>(arguments.product) + row * arguments.stride;
      GPTC_UNROLL
      for (int i = 0; i < count; ++i)
        if (const auto lanes = this->slice(i % Layout::steps); lanes.inside)
          storeGlobal(start + i / Layout::steps * Layout::columns + lanes.firstColumn, words[i]);
    }
  }

private:
  GPTC_DEVICE auto wordAt(int64_t row, int column, int part) const {
    return staged.wordAt(static_cast<int>(row & (epilogueTileRows - 1)),
                         part * Layout::width + column);
  }

  template <typename Reduction>
  GPTC_DEVICE PartialReduction<Reduction> partial(int64_t row, int number) const {
    return PartialReduction<Reduction>(
        arguments.partials + (number * arguments.across + this->place.across) * arguments.rows +
        row);
  }

  /// As in `RowLayout::sweep`, a body may return its stores, which then follow the other loads.
  template <int Step, bool Marked, typename Body>
  GPTC_DEVICE void sweepFrom([[maybe_unused]] Body &body) const {
    if constexpr (Step < Layout::steps) {
      const auto lanes = this->template slice<Marked>(Step);
      if constexpr (std::is_void_v<decltype(body(lanes))>) {
        body(lanes);
        sweepFrom<Step + 1, Marked>(body);
      } else {
        const auto store = body(lanes);
        sweepFrom<Step + 1, Marked>(body);
        store();
      }
    }
  }

  Staged staged;
};

/// Whether a run of the tiles has work to do. The first run also clears the flag for the second.
template <typename Epilogue>
GPTC_DEVICE bool beginTiles(const EpilogueArguments &arguments) {
  if constexpr (Epilogue::shape.guesses) {
    if (arguments.again)
      return loadScalar(arguments.misguessed);
    if (blockIdx.x == 0 && threadIdx.x == 0)
      storeGlobal(arguments.misguessed, 0);
  }
  return true;
}

/// The bias of a tile's column, or 0 past the end of the row.
template <typename Epilogue, typename Staged>
GPTC_DEVICE float biasOf(const EpilogueArguments &arguments, TilePlace place, int columnInTile) {
  using Layout = TileLayout<Epilogue, Staged::columns>;
  const int column = place.across * Layout::width + columnInTile % Layout::width;
  return column < Layout::columns
             ? loadScalar(static_cast<const typename Staged::Element *>(arguments.bias) +
                          columnInTile / Layout::width * Layout::columns + column)
             : 0;
}

} // namespace gptc::cuda
