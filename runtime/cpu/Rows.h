// The vocabulary of generated kernels (docs/internals/kernels.md) on the CPU, where a team is one
// thread.
#pragma once

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Half.h"
#include "runtime/cpu/Math.h"
#include "runtime/cpu/RowKernel.h"

#include <initializer_list>
#include <type_traits>

namespace gptc::cpu {

GPTC_INLINE float loadScalar(const float *source) { return *source; }
GPTC_INLINE int32_t loadScalar(const int32_t *source) { return *source; }
GPTC_INLINE float loadScalar(const BFloat16 *source) { return load<1>(source)[0]; }
GPTC_INLINE float loadScalar(const Float16 *source) { return load<1>(source)[0]; }

GPTC_INLINE void storeScalar(float *destination, float x) { *destination = x; }
GPTC_INLINE void storeScalar(int32_t *destination, int32_t x) { *destination = x; }
GPTC_INLINE void storeScalar(BFloat16 *destination, float x) { store<1>(destination, splat(x)); }
GPTC_INLINE void storeScalar(Float16 *destination, float x) { store<1>(destination, splat(x)); }

inline constexpr int prefetchDistance = 2048; ///< Bytes.

/// One step of a sweep: `Count` columns from `first` on. In a ragged tail the other lanes compute
/// on zeros, and never reach memory or a reduction.
template <int Count>
struct Lanes {
  int64_t first;

  template <typename Storage>
  GPTC_INLINE auto load(const Storage *row) const {
    // The hardware prefetcher stops at page boundaries. This prefetch crosses pages and rows.
    prefetch(row + first, prefetchDistance);
    return cpu::load<Count>(row + first);
  }
  template <typename Storage, typename Vector>
  GPTC_INLINE void store(Storage *row, Vector x) const {
    cpu::store<Count>(row + first, x);
  }
  GPTC_INLINE Ints columns() const { return laneNumbers() + static_cast<int32_t>(first); }
  template <typename Number>
  GPTC_INLINE bool isColumn(Number) const {
    return false;
  }
  GPTC_INLINE Floats splat(float value) const { return cpu::splat(value); }
  GPTC_INLINE Ints splat(int32_t value) const { return cpu::splat(value); }

  /// `x`, with `neutral` in the lanes past the row's end.
  GPTC_INLINE Floats masked(Floats x, [[maybe_unused]] float neutral) const {
    if constexpr (Count == vectorLanes)
      return x;
    else
      return laneNumbers() < Count ? x : splat(neutral);
  }
};

/// The step of a sweep that holds the column that `isColumn` asks for.
template <typename Plain>
struct MarkedLanes : Plain {
  GPTC_INLINE Ints isColumn(int32_t column) const { return this->columns() == column; }
  GPTC_INLINE Ints isColumn(float column) const { return math::toFloat(this->columns()) == column; }
};

/// Wraps a sweep's body, so that only one step of a row compares its columns with `column`.
template <typename Number, typename Body>
GPTC_INLINE auto singlingOut(Number column, const Body &body) {
  const int64_t sought =
      column >= 0 && column <= static_cast<Number>(INT32_MAX) ? static_cast<int64_t>(column) : -1;
  return [&body, step = sought & -vectorLanes](auto lanes) __attribute__((always_inline)) {
    if (lanes.first == step) [[unlikely]]
      body(MarkedLanes<decltype(lanes)>{lanes});
    else
      body(lanes);
  };
}

class Sum {
public:
  template <int Count>
  GPTC_INLINE void add(Lanes<Count> lanes, Floats x) {
    total += lanes.masked(x, 0.0F);
  }
  GPTC_INLINE float finish() const { return sumOfLanes(total); }

private:
  Floats total{};
};

class Max {
public:
  template <int Count>
  GPTC_INLINE void add(Lanes<Count> lanes, Floats x) {
    x = lanes.masked(x, -infinity);
    largest = atLeast(largest, x);
    nans |= x != x;
  }
  GPTC_INLINE float finish() const {
    return maxOfLanes(fromBits(toBits(largest) | __builtin_bit_cast(Words, nans)));
  }

private:
  Floats largest = splat(-infinity);
  Ints nans{}; ///< All ones, itself a NaN, in each lane that has seen one.
};

/// Each lane keeps its largest value, and the sum of exp(value - largest).
class LogSumExp {
public:
  template <int Count>
  GPTC_INLINE void add(Lanes<Count> lanes, Floats x) {
    x = lanes.masked(x, -infinity);
    // Either the new term or the factor that rescales the old terms is 1, so one exp is enough.
    const Floats other = math::boundedExp(-absolute(x - largest));
    recent = x > largest ? recent * other + 1.0F : recent + other;
    largest = atLeast(largest, x);
    // Start a new partial sum periodically. One running sum over a whole vocabulary would grow
    // until it rounded small terms away.
    if ((lanes.first + vectorLanes) % (128 * vectorLanes) == 0) {
      earlier = total();
      earlierLargest = largest;
      recent = Floats{};
    }
  }
  GPTC_INLINE float finish() const {
    const float overall = maxOfLanes(largest);
    return overall + math::log(sumOfLanes(total() * math::boundedExp(largest - overall)));
  }

private:
  GPTC_INLINE Floats total() const {
    return earlier * math::boundedExp(earlierLargest - largest) + recent;
  }

  Floats largest = splat(lowestFloat); // Finite, since -inf minus -inf would be NaN.
  Floats earlierLargest = largest;
  Floats recent{}, earlier{}; // Sums relative to `largest` and `earlierLargest`.
};

/// Adds straight into the part's record, whose padding leaves room for whole vectors.
class ColumnSum {
public:
  explicit ColumnSum(float *totals) : totals(totals) {}
  GPTC_INLINE static void clear(float *totals, int64_t columns) {
    __builtin_memset(totals, 0, partialFloats(columns) * sizeof(float));
  }
  template <int Count>
  GPTC_INLINE void add(Lanes<Count> lanes, Floats x) {
    store(totals + lanes.first, load(totals + lanes.first) + lanes.masked(x, 0.0F));
  }
  void finish() const {}

private:
  float *totals;
};

class ScalarSum {
public:
  explicit ScalarSum(float *result) : result(result) {}
  void add(float x) { total += x; }
  void finish() const { *result = static_cast<float>(total); }

private:
  float *result;
  double total = 0; // Double, since a part of the gradient's norm may sum very many rows.
};

template <int64_t Columns>
class Team {
public:
  static constexpr int64_t columns = Columns;

  explicit Team(Rows rows) : rows(rows) {}

  int64_t firstRow() const { return rows.first; }
  int64_t endRow() const { return rows.end; }
  int64_t rowStep() const { return 1; }

  template <typename Body>
  GPTC_INLINE void sweep(const Body &body) const {
    constexpr int tail = Columns % vectorLanes;
    if constexpr (Columns >= vectorLanes) {
      // Unrolling would cost compile time and gain nothing: these loops wait for memory.
#pragma GCC unroll 1
      for (int64_t first = 0; first < Columns - tail; first += vectorLanes)
        body(Lanes<vectorLanes>{first});
    }
    if constexpr (tail != 0)
      body(Lanes<tail>{Columns - tail});
  }

  template <typename Number, typename Body>
  GPTC_INLINE void sweep(Number column, const Body &body) const {
    sweep(singlingOut(column, body));
  }

  GPTC_INLINE Sum sum() const { return {}; }
  GPTC_INLINE Max max() const { return {}; }
  GPTC_INLINE LogSumExp logSumExp() const { return {}; }
  ColumnSum columnSum(int64_t offset) const {
    ColumnSum::clear(rows.record + offset, Columns);
    return ColumnSum(rows.record + offset);
  }
  ScalarSum scalarSum(int64_t offset) const { return ScalarSum(rows.record + offset); }

  template <typename Stored, typename Value>
  void storeScalar(Stored *destination, Value x) const {
    cpu::storeScalar(destination, x);
  }

private:
  Rows rows;
};

namespace detail {

template <typename Parameter>
inline constexpr bool isOutput =
    std::is_pointer_v<Parameter> && !std::is_const_v<std::remove_pointer_t<Parameter>>;

/// Takes the next of the call's inputs, outputs or immediates, whichever the type asks for.
template <typename Parameter>
GPTC_INLINE Parameter takeArgument(Call &call) {
  if constexpr (isOutput<Parameter>)
    return static_cast<Parameter>(*call.outputs++);
  else if constexpr (std::is_pointer_v<Parameter>)
    return static_cast<Parameter>(*call.inputs++);
  else
    return __builtin_bit_cast(Parameter, *call.immediates++);
}

template <auto Function, typename Signature = decltype(Function)>
struct Invocation;

/// Calls `Function` from a constructor, because only brace initialisation evaluates its arguments
/// from left to right.
template <auto Function, typename Part, typename... Parameters>
struct Invocation<Function, void (*)(Part, Parameters...)> {
  static constexpr int outputs = (0 + ... + isOutput<Parameters>);

  GPTC_INLINE explicit Invocation(Part part, Parameters... arguments) {
    Function(part, arguments...);
  }
  static void run(Part part, const Call &call) {
    [[maybe_unused]] Call remaining = call;
    [[maybe_unused]] const Invocation invocation{part, takeArgument<Parameters>(remaining)...};
  }
};

} // namespace detail

template <auto Function, typename KernelTeam>
RowFunction rowFunctionOf() {
  using Invocation = detail::Invocation<Function>;
  return {Invocation::run, KernelTeam::columns, Invocation::outputs};
}

template <auto Function, typename KernelTeam>
std::unique_ptr<Kernel> makeRowKernel(Device &device, std::initializer_list<RowSum> sums) {
  return makeRowKernel(threadsOf(device), rowFunctionOf<Function, KernelTeam>(),
                       {sums.begin(), sums.size()});
}

} // namespace gptc::cpu
