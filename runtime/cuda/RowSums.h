// The accumulators of generated kernels: along one row, and over all rows. Every member of a team
// must call `finish`; for a sum over rows, so must every team of the block.
#pragma once

#include "runtime/cuda/Math.h"
#include "runtime/cuda/RowKernel.h"
#include "runtime/cuda/RowLayout.h"

namespace gptc::cuda {

template <typename Layout>
class Sum {
public:
  template <int N>
  GPTC_DEVICE void add(Slice<N>, const Vector<float, N> &values) {
    float ofLanes = values[0];
    GPTC_UNROLL
    for (int i = 1; i < N; ++i)
      ofLanes += values[i];
    total += ofLanes;
  }
  GPTC_DEVICE float finish() const { return Layout::Group::reduce(total, Add()); }

private:
  float total = 0;
};

/// A row's maximum. Unlike `Max`, it propagates NaN.
template <typename Layout>
class Largest {
  struct Larger {
    GPTC_DEVICE float operator()(float a, float b) const { return maxOrNan(a, b); }
  };

public:
  template <int N>
  GPTC_DEVICE void add(Slice<N>, const Vector<float, N> &values) {
    GPTC_UNROLL
    for (int i = 0; i < N; ++i)
      largest = Larger()(largest, values[i]);
  }
  GPTC_DEVICE float finish() const { return Layout::Group::reduce(largest, Larger()); }

private:
  float largest = -INFINITY;
};

/// Keeps a running maximum and the sum of exp(x - maximum). The maximum ignores NaN, but a NaN or
/// +∞ input makes the sum NaN, and later rescaling preserves that NaN.
template <typename Layout, bool Fast>
class LogSumExp {
  static GPTC_DEVICE float exp(float x) { return Fast ? math::fastExp(x) : math::exp(x); }

public:
  template <int N>
  GPTC_DEVICE void add(Slice<N>, const Vector<float, N> &values) {
    const float before = maximum;
    GPTC_UNROLL
    for (int i = 0; i < N; ++i)
      maximum = fmaxf(maximum, values[i]);
    total *= exp(before - maximum);
    GPTC_UNROLL
    for (int i = 0; i < N; ++i)
      total += exp(values[i] - maximum);
  }
  GPTC_DEVICE float finish() const {
    const float ofRow = Layout::Group::reduce(maximum, Max());
    return ofRow + logf(Layout::Group::reduce(total * exp(maximum - ofRow), Add()));
  }

private:
  float maximum = lowestFloat, total = 0;
};

/// Sums `values` across the block's teams, separately for each thread index within a team. Only
/// team 0 gets the sum.
template <typename Layout, int N>
GPTC_DEVICE Vector<float, N> addTeams(Vector<float, N> values) {
  if constexpr (Layout::teamsPerBlock > 1) {
    float *own = sharedMemory<float>() + threadIdx.x * N;
    storeShared(own, values);
    syncBlock();
    if (Layout::teamInBlock() == 0) {
      GPTC_UNROLL_BY(4)
      for (int team = 1; team < Layout::teamsPerBlock; ++team)
        values = values + loadVector<N>(own + team * Layout::teamThreads * N);
    }
    syncBlock(); // The next call overwrites what team 0 is still reading.
  }
  return values;
}

template <typename Layout>
class ScalarSum {
public:
  GPTC_DEVICE explicit ScalarSum(float *record) : record(record) {}

  GPTC_DEVICE void add(float value) { total[0] += value; }
  GPTC_DEVICE void finish() const {
    const Vector<float, 1> ofBlock = addTeams<Layout>(total);
    if (threadIdx.x == 0)
      storeVector(record, ofBlock);
  }

private:
  float *record;
  Vector<float, 1> total{};
};

template <typename Layout, bool InRegisters = Layout::shortRow>
class ColumnSum {
  static constexpr int laneCount = Layout::laneCount;

public:
  GPTC_DEVICE explicit ColumnSum(float *record) : record(record) {}

  GPTC_DEVICE void add(Slice<laneCount> lanes, const Vector<float, laneCount> &values) {
    totals[lanes.step] = totals[lanes.step] + values;
  }
  GPTC_DEVICE void finish() const {
    GPTC_UNROLL
    for (int step = 0; step < Layout::steps; ++step) {
      const Vector<float, laneCount> ofBlock = addTeams<Layout>(totals[step]);
      const Slice<laneCount> lanes = Layout::slice(step);
      if (Layout::teamInBlock() == 0 && Layout::inRow(lanes))
        lanes.store(record, ofBlock);
    }
  }

private:
  float *record;
  Vector<float, laneCount> totals[Layout::steps] = {};
};

/// Long rows accumulate directly into the block's record in global memory, where each column has
/// one writer.
template <typename Layout>
class ColumnSum<Layout, false> {
  static constexpr int laneCount = Layout::laneCount;
  static_assert(Layout::teamsPerBlock == 1);

public:
  GPTC_DEVICE explicit ColumnSum(float *record) : record(record) {
    Layout::sweep([&](Slice<laneCount> lanes) { lanes.store(record, lanes.splat(0.0F)); });
  }

  GPTC_DEVICE void add(Slice<laneCount> lanes, const Vector<float, laneCount> &values) {
    lanes.store(record, lanes.load(record) + values);
  }
  GPTC_DEVICE void finish() const {}

private:
  float *record;
};

/// Reduces the blocks' records. Each thread sums every `Side`-th record for one column, and then
/// one thread per column adds those partial sums.
template <int Side>
__global__ void __launch_bounds__(AddPartsArguments::threads)
    addParts(AddPartsArguments arguments) {
  const int slice = threadIdx.x / Side;
  const int64_t column = int64_t{blockIdx.x} * Side + threadIdx.x % Side;
  const bool inRow = column < arguments.sum.columns;
  float total = 0;
  if (inRow)
    for (int part = slice; part < arguments.parts; part += Side)
      total += loadScalar(arguments.records + part * arguments.recordFloats + column);

  auto *ofThread = sharedMemory<float>();
  ofThread[threadIdx.x] = total;
  syncBlock();
  if (slice != 0 || !inRow)
    return;
  for (int other = 1; other < Side; ++other)
    total += ofThread[other * Side + threadIdx.x];
  float &output = arguments.output[column];
  output = arguments.sum.accumulate ? output + total : total;
}

} // namespace gptc::cuda
