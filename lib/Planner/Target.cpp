#include "gptc/Planner/Target.h"

#include "gptc/Planner/LocalGpu.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Planner/Strategy.h"
#include "gptc/Toolchain/Installation.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Devices.h"
#include "support/contract/KernelShapes.h"
#include "support/system/Binding.h"
#include "support/system/Machine.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

#include <bit>
#include <iostream>

namespace gptc {
namespace {

/// GPU memory reserved for the CUDA context, its libraries and `cudaMarginBytes`.
constexpr int64_t driverReserve = int64_t{1} << 30;
/// GPU memory reserved for each NCCL communicator's buffers, which are all connected at start-up. A
/// single NCCL pool has taken 512 MiB. This is an allowance, not a measurement.
constexpr int64_t communicatorReserve = int64_t{1536} << 20;

int64_t reserveFor(const Mesh &mesh) {
  return driverReserve + std::ssize(mesh.communicators()) * communicatorReserve;
}

/// The ranks on each machine: from the configuration if it says, otherwise from the launcher.
int64_t ranksPerMachine(const Config &config) {
  const int64_t devices = config[keys::target::devices];
  if (devices > 1 && config.isImplied(keys::target::devicesPerNode))
    if (const auto launcher = findLauncher();
        launcher && launcher->size == devices && launcher->localSize)
      return *launcher->localSize;
  return std::min(devices, config[keys::target::devicesPerNode]);
}

const char *defaultKind(const Config &config) {
  if (config.has(keys::target::device) || !cudaObstacle())
    return "cuda";
  if (findLocalGpu())
    std::cerr << "warning: " << *cudaObstacle() << ", so the target is the CPU\n";
  return "cpu";
}

void checkCudaLimits(const Config &config) {
  if (config.has(keys::model::graph)) // A custom graph's head size is checked during compilation.
    return;
  const bool stated = config.has(keys::model::headDim);
  const int64_t headSize = config.headSize();
  if (headSize > cudaLargestHead)
    throw InputError(strFormat("the head size is {}, and the CUDA targets take at most {}; raise "
                               "'model.num_attention_heads'{}",
                               headSize, cudaLargestHead,
                               stated ? " and lower 'model.head_dim'" : ""));
}

ElementType resolvePrecision(Config &config, int sm) {
  const bool hasBf16 = sm == 0 || sm >= 80;
  if (!config.has(keys::train::precision))
    config.setText(keys::train::precision, hasBf16 ? "bf16" : "fp16");
  const bool bf16 = config.is(keys::train::precision, "bf16");
  const bool fp32 = config.is(keys::train::precision, "fp32");
  const bool fp8 = config.is(keys::train::precision, "fp8");
  if (fp8 && sm && sm < 89)
    throw InputError(strFormat("'train.precision' fp8 needs sm_89 or later, but the GPU is sm_{}; "
                               "set 'train.precision' to {}",
                               sm, hasBf16 ? "bf16" : "fp16"));
  if (!hasBf16 && (bf16 || (fp32 && config[keys::train::tf32])))
    throw InputError(
        strFormat("{} needs sm_80 or later, but the GPU is sm_{}; set 'train.precision' to fp16",
                  bf16 ? "'train.precision' bf16" : "'train.tf32'", sm));
  if (!fp32 && config[keys::train::tf32])
    throw InputError(strFormat(
        "'train.tf32' applies only to fp32, but 'train.precision' is {}; set that to fp32 too",
        config[keys::train::precision]));
  return fp32 ? ElementType::F32 : bf16 || fp8 ? ElementType::BF16 : ElementType::F16;
}

/// The CPU has no fp16 or FP8, so it computes those in fp32, as it does bf16 without instructions.
CpuUnit resolveCpuUnit(Config &config) {
  if (!config.is(keys::train::precision, "bf16"))
    return CpuUnit::Fp32;
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  const bool hasAmx = features.lookup("amx-bf16"), hasAvx512 = features.lookup("avx512bf16");
  if (config.is(keys::target::bf16, "auto"))
    config.setText(keys::target::bf16, hasAmx && allowAmx() ? "amx"
                                       : hasAvx512          ? "avx512"
                                                            : "none");
  if (config.is(keys::target::bf16, "none"))
    return CpuUnit::Fp32;
  const bool amx = config.is(keys::target::bf16, "amx");
  if (static bool warned = false; !(amx ? hasAmx : hasAvx512) && !std::exchange(warned, true))
    std::cerr << strFormat("warning: 'target.bf16' is {}, which this machine lacks; here it is "
                           "emulated, which is slower than fp32 and than any estimate\n",
                           config[keys::target::bf16]);
  return amx ? CpuUnit::Amx : CpuUnit::Avx512;
}

std::string overRanks(int64_t ranks) {
  return ranks > 1 ? strFormat(" over its {} ranks", ranks) : "";
}

void resolveHostBudget(const Config &config, Target &target, int64_t neighbours) {
  if (config.has(keys::memory::hostBudget)) {
    target.hostBudget = config[keys::memory::hostBudget];
    target.hostBudgetSource = "'memory.host_budget'";
  } else if (!config.has(keys::target::device)) {
    // Set no budget for a multi-machine job: free memory differs by machine, so the plans would
    // too.
    if (neighbours < target.mesh.devices())
      return;
    // Round down, by at most an eighth, so that ranks and restarts usually get the same budget.
    const int64_t free = availableMemoryBytes() / neighbours;
    const auto step = std::max<int64_t>(1, std::bit_floor<uint64_t>(free) / 8);
    target.hostBudget = free / step * step;
    target.hostBudgetSource = strFormat("this machine's free memory{}", overRanks(neighbours));
  } else if (!config.is(keys::memory::offload, "auto") && statedOffloads(config).any()) {
    throw InputError("'memory.offload' for a named 'target.device' needs 'memory.host_budget', the "
                     "host memory that each rank may take; set it, such as \"64GiB\"");
  }
}

void resolveGpu(const Config &config, Target &target, int64_t neighbours) {
  const LocalGpu *local = target.kind == TargetKind::Cuda && !config.has(keys::target::device)
                              ? findLocalGpu()
                              : nullptr;
  const GpuInfo *gpu = local                              ? &local->info
                       : config.has(keys::target::device) ? findGpu(config[keys::target::device])
                                                          : nullptr;
  target.hardware = describeGpu(config, gpu ? findGpu(gpu->product) : nullptr, neighbours);
  if (gpu)
    target.hardware.sm = target.sm = gpu->sm;
  if (config.has(keys::hardware::sm))
    target.hardware.sm = target.sm = static_cast<int>(config[keys::hardware::sm]);
  if (gpu || config.has(keys::hardware::memory)) {
    const bool stated = config.has(keys::hardware::memory);
    target.driverReserve = reserveFor(target.mesh);
    target.budget =
        (stated ? config[keys::hardware::memory] : gpu->memoryBytes) - target.driverReserve;
    if (*target.budget <= 0)
      throw InputError(
          strFormat("'hardware.memory' must exceed the driver's reserve of {}; raise it",
                    formatBytes(target.driverReserve)));
    target.budgetIsGpu = true;
    target.budgetSource =
        strFormat("{}, less a reserve for its driver{}",
                  stated ? "'hardware.memory'" : strFormat("the {}'s memory", gpu->name),
                  target.mesh.devices() > 1 ? " and NCCL" : "");
  }
  resolveHostBudget(config, target, neighbours);
}

} // namespace

Target Target::withMesh(const Mesh &arranged) const {
  Target other = *this;
  other.mesh = arranged;
  if (driverReserve)
    other.driverReserve = reserveFor(other.mesh);
  if (budgetIsGpu)
    other.budget = *budget + driverReserve - other.driverReserve;
  return other;
}

std::optional<std::string> cudaObstacle() {
  if (!findLocalGpu())
    return "no GPU was found";
  if (!installation::findNvcc())
    return "there is a GPU but no nvcc ('gptc doctor' says what to install)";
  return std::nullopt;
}

Target resolveTarget(Config &config) {
  if (!config.has(keys::target::kind))
    config.setText(keys::target::kind, defaultKind(config));

  Target target;
  target.mesh = possibleMeshes(config).front();
  const int64_t neighbours = ranksPerMachine(config);
  if (config.is(keys::target::kind, "cpu")) {
    if (config.is(keys::target::threads, "auto"))
      config.set(keys::target::threads, coresPerRank(static_cast<int>(neighbours)));
    target.threads = static_cast<int>(config[keys::target::threads]);
    target.cpuUnit = resolveCpuUnit(config);
    if (target.cpuUnit != CpuUnit::Fp32)
      target.precision = ElementType::BF16;
  } else {
    target.kind =
        config.is(keys::target::kind, "cuda") ? TargetKind::Cuda : TargetKind::CudaEmulated;
    checkCudaLimits(config);
  }

  if (target.kind == TargetKind::Cpu)
    target.hardware = describeCpu(config, target.threads, target.cpuUnit, neighbours);
  else
    resolveGpu(config, target, neighbours);
  if (!target.budget && target.kind != TargetKind::Cuda) {
    target.budget = totalMemoryBytes() / neighbours;
    target.budgetSource = strFormat("this machine's memory{}", overRanks(neighbours));
  }
  if (config.has(keys::memory::budget)) {
    target.budget = config[keys::memory::budget];
    target.budgetSource = "'memory.budget'";
    target.budgetIsGpu = false;
  }
  if (target.kind != TargetKind::Cpu) {
    target.precision = resolvePrecision(config, target.sm);
    target.fp8 = config.is(keys::train::precision, "fp8");
  }
  return target;
}

} // namespace gptc
