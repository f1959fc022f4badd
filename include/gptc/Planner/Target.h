// The machine that a program is compiled for.
#pragma once

#include "gptc/Planner/Hardware.h"
#include "gptc/Toolchain/BuildRecipe.h"
#include "support/contract/Mesh.h"
#include "support/contract/Target.h"

#include <optional>

namespace gptc {

struct Target {
  TargetKind kind = TargetKind::Cpu;
  int threads = 1;
  Mesh mesh = {};                ///< The first possible mesh, until a plan has chosen one.
  int sm = 0;                    ///< The GPU's compute capability, or 0 if it is not known.
  std::optional<int64_t> budget; ///< Bytes that the arena may take, if there is a known limit.
  std::string budgetSource;      ///< Where that limit comes from, for messages.
  int64_t driverReserve = 0;     ///< Bytes of a GPU that are left out of the budget.
  ElementType precision = ElementType::F32; ///< The compute precision.
  CpuUnit cpuUnit = CpuUnit::Fp32;
  bool fp8 = false;                  ///< The precision is BF16, but for the projections' operands.
  std::optional<int64_t> hostBudget; ///< Bytes that a GPU's rank may pin.
  std::string hostBudgetSource;
  bool budgetIsGpu = false; ///< The budget is the GPU's memory less the reserve.
  Hardware hardware;

  Backend backend() const { return kind == TargetKind::Cpu ? Backend::Cpu : Backend::Cuda; }
  const char *precisionName() const { return fp8 ? "fp8" : nameOf(precision); }
  BuildTarget forBuild() const { return {kind, sm, mesh.devices() > 1}; }
  /// This target with its devices arranged otherwise. The reserve, and so the budget, may change.
  Target withMesh(const Mesh &arranged) const;
};

/// Why this machine cannot build and run a CUDA program; nothing if it can.
std::optional<std::string> cudaObstacle();

/// Fills in `target.kind`, `target.threads`, `target.bf16` if it matters and, under CUDA,
/// `train.precision`, and describes the result. Throws `InputError`.
Target resolveTarget(Config &config);

} // namespace gptc
