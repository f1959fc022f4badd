// The API that generated CUDA kernels are written in. docs/internals/kernels.md describes it.
#pragma once

#include "runtime/cuda/HeldRow.h"
#include "runtime/cuda/RowSums.h"

#include <array>

namespace gptc::cuda {

/// The `Threads` threads that work on one row of `Columns`, each on `Lanes` columns at a time.
template <int Columns, int Threads, int Lanes, bool Holds = false>
class Team : public RowLayout<Columns, Threads, Lanes, Holds> {
  using Layout = RowLayout<Columns, Threads, Lanes, Holds>;

public:
  GPTC_DEVICE explicit Team(Rows rows) : rows(rows) {}

  GPTC_DEVICE int64_t firstRow() const {
    return int64_t{blockIdx.x} * Layout::teamsPerBlock + Layout::teamInBlock();
  }
  GPTC_DEVICE int64_t endRow() const { return rows.count; }
  GPTC_DEVICE int64_t rowStep() const { return int64_t{gridDim.x} * Layout::teamsPerBlock; }

  /// The whole team calls this, outside any sweep.
  template <typename Stored, typename T>
  GPTC_DEVICE void storeScalar(Stored *address, T value) const {
    Layout::Group::sync(); // The output may alias an input that slower threads have not yet read.
    if (Layout::Group::member() == 0)
      storeVector(address, Vector<T, 1>{value});
  }

  /// Caches the row at `address` in registers and shared memory. A kernel holds one row at a time.
  template <typename Stored>
  GPTC_DEVICE HeldRow<Layout, Stored> hold(const Stored *address) const {
    return {address, rows.sharedSteps};
  }

  GPTC_DEVICE Sum<Layout> sum() const { return {}; }
  GPTC_DEVICE Largest<Layout> max() const { return {}; }
  GPTC_DEVICE LogSumExp<Layout, false> logSumExp() const { return {}; }
  GPTC_DEVICE LogSumExp<Layout, true> fastLogSumExp() const { return {}; }
  GPTC_DEVICE auto columnSum(int64_t offset) const { return ColumnSum<Layout>(record() + offset); }
  GPTC_DEVICE auto scalarSum(int64_t offset) const { return ScalarSum<Layout>(record() + offset); }

private:
  GPTC_DEVICE float *record() const { return rows.records + blockIdx.x * rows.recordFloats; }

  Rows rows;
};

template <typename Parameter>
constexpr ParameterKind kindOf() {
  if constexpr (!std::is_pointer_v<Parameter>) {
    static_assert(sizeof(Parameter) == sizeof(uint32_t), "an immediate has 32 bits");
    return ParameterKind::Immediate;
  } else if constexpr (std::is_const_v<std::remove_pointer_t<Parameter>>) {
    return ParameterKind::Input;
  } else {
    return ParameterKind::Output;
  }
}

template <typename... Parameters>
std::span<const ParameterKind> kindsOf(KernelEntry<Rows, Parameters...>) {
  static constexpr std::array<ParameterKind, sizeof...(Parameters)> kinds{kindOf<Parameters>()...};
  return kinds;
}

template <auto Function, typename KernelTeam>
RowKernelInfo rowKernelInfo() {
  const auto entry = kernelEntry<Function>();
  return {entry.address,
          kindsOf(entry),
          KernelTeam::rowColumns,
          KernelTeam::teamsPerBlock,
          KernelTeam::blockThreads,
          KernelTeam::sharedBytes,
          {KernelTeam::leadingSteps, KernelTeam::leadingSteps ? KernelTeam::steps : 0,
           KernelTeam::heldStepBytes},
          kernelEntry<addParts<AddPartsArguments::side>>()};
}

/// `sums` lists the kernel's column and scalar sums in the order of their offsets.
template <auto Function, typename KernelTeam>
std::unique_ptr<Kernel> makeRowKernel(Device &device, std::initializer_list<RowSum> sums) {
  return createRowKernel(device, rowKernelInfo<Function, KernelTeam>(), sums);
}

} // namespace gptc::cuda
