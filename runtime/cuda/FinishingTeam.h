// The vocabulary of generated kernels, for what an epilogue does once for each row. It runs after
// all the tiles, and takes each reduction from their partial results.
#pragma once

#include "runtime/cuda/Rows.h"
#include "runtime/cuda/TileTeam.h"

namespace gptc::cuda {

/// With `Checks`, it stores only each row's true value of what the tiles guessed.
template <bool Checks>
class FinishingTeam : public Team<4, 4, 1> {
  using Base = Team<4, 4, 1>;
  static_assert(blockThreads == FusedMatmulInfo::finishingThreads &&
                teamsPerBlock == CudaEpilogueWorkspace::rowsPerRecord);

  struct Finished {
    template <typename... Values>
    GPTC_DEVICE void add(const Values &...) const {}
    GPTC_DEVICE float finish() const { return value; }

    float value;
  };

public:
  GPTC_DEVICE explicit FinishingTeam(const EpilogueArguments &arguments)
      : Base({arguments.rows, arguments.records, arguments.recordFloats, 0}), arguments(arguments) {
  }

  template <typename... Arguments>
  GPTC_DEVICE void sweep(Arguments...) const {}
  template <typename Lanes>
  GPTC_DEVICE Vector<float, 8> product(int64_t row, Lanes lanes, int part) const;

  GPTC_DEVICE Finished sum(int64_t row, int number) const {
    return combine(Base::sum(), row, number);
  }
  GPTC_DEVICE Finished max(int64_t row, int number) const {
    return combine(Base::max(), row, number);
  }
  GPTC_DEVICE Finished fastLogSumExp(int64_t row, int number) const {
    return combine(Base::fastLogSumExp(), row, number);
  }

  GPTC_DEVICE float expect(int64_t row, float actual, [[maybe_unused]] float guess) const {
    if (Checks && Group::member() == 0) {
      storeGlobal(arguments.actuals + row, actual);
      if (bitCast<int32_t>(actual) != bitCast<int32_t>(guess))
        storeGlobal(arguments.misguessed, 1);
    }
    return actual;
  }

  template <typename Stored, typename T>
  GPTC_DEVICE void storeScalar([[maybe_unused]] Stored *address, [[maybe_unused]] T value) const {
    if constexpr (!Checks)
      Base::storeScalar(address, value);
  }
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): kernels know their team's type.
  GPTC_DEVICE auto scalarSum([[maybe_unused]] int64_t offset) const {
    if constexpr (Checks)
      return Elsewhere();
    else
      return Base::scalarSum(offset);
  }
  GPTC_DEVICE Elsewhere columnSum(int64_t) const { return {}; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

private:
  template <typename Reduction>
  GPTC_DEVICE Finished combine(Reduction reduction, int64_t row, int number) const {
    const float *partials = arguments.partials + number * arguments.across * arguments.rows + row;
    GPTC_UNROLL_BY(16)
    for (int tile = Group::member(); tile < arguments.across; tile += teamThreads)
      reduction.add(Slice<1>(), loadVector<1>(partials + tile * arguments.rows));
    return {reduction.finish()};
  }

  const EpilogueArguments &arguments;
};

template <typename Epilogue, bool Checks, typename... Parameters>
__global__ void __launch_bounds__(FusedMatmulInfo::finishingThreads, 1)
    finishRows(EpilogueArguments arguments, Parameters... parameters) {
  Epilogue::run(FinishingTeam<Checks>(arguments), parameters...);
}

} // namespace gptc::cuda
