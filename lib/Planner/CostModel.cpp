#include "gptc/Planner/CostModel.h"

#include "KernelRates.h"
#include "gptc/Dialect/Exec/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {
namespace {

/// The share of the memory's peak that kernels reach, and what a launch costs however small it is.
struct Efficiency {
  double memory, launchSeconds, collectiveSeconds;
};
/// From other projects' reports; none was measured with gptc.
constexpr Efficiency gpuEfficiency{0.8, 4e-6, 20e-6};
/// Round figures; docs/reference/performance.md has their measured error.
constexpr Efficiency cpuEfficiency{1, 3e-6, 20e-6};

constexpr double linkEfficiency = 0.75, hopSeconds = 1e-6, copySeconds = 5e-6;
/// A CPU kernel that moves less than this finds much of it in a cache.
constexpr double cacheBytes = 4 << 20, cacheSpeedUp = 3;

class Simulation {
public:
  Simulation(ModuleOp program, const Hardware &hardware)
      : symbols(program), mesh(gpt::meshOf(program)), hardware(hardware), cpu(hardware.gpu.empty()),
        efficiency(cpu ? cpuEfficiency : gpuEfficiency) {}

  void play(StringRef entry, int64_t count) {
    const auto calls = static_cast<double>(count);
    double clock = 0;
    std::array<double, queueCount> busyUntil{};
    DenseMap<Value, double> ends;
    const auto spend = [&](double &kind, double seconds) {
      kind += calls * seconds;
      clock += seconds;
    };
    estimate.starts.clear();
    for (Operation &op : symbols.lookup<func::FuncOp>(entry).getOps()) {
      if (auto done = dyn_cast<exec::DoneOp>(op)) {
        const bool collective = isa<exec::CollectiveOp>(kernelOf(done.getLaunch()));
        spend(collective ? estimate.time.communication : estimate.time.offload,
              std::max(0.0, ends.at(done.getStarted()) - clock));
      }
      auto launch = dyn_cast<exec::LaunchOp>(op);
      if (!launch)
        continue;
      estimate.starts.push_back(clock);
      Operation *kernel = kernelOf(launch);
      const Work work = cast<exec::KernelDefinition>(kernel).getWork(launch);
      double seconds = 0;
      if (const std::optional<int> queue = exec::queueOf(kernel)) {
        seconds = asyncSeconds(launch, kernel, work);
        // On the CPU the cores that compute also move the data.
        if (cpu)
          spend(estimate.time.communication, seconds);
        else
          busyUntil[*queue] = std::max(busyUntil[*queue], clock) + seconds;
        ends[launch.getStarted()] = busyUntil[*queue];
      } else {
        const StepTime own = timeOf(launch, kernel, work);
        spend(estimate.time.compute, own.compute);
        spend(estimate.time.memory, own.memory);
        seconds = own.total();
      }
      estimate.kernelSeconds[launch.getKernel().str()] += calls * seconds;
    }
    estimate.starts.push_back(clock);
  }

  StepEstimate estimate;

private:
  Operation *kernelOf(exec::LaunchOp launch) const {
    return symbols.lookup(launch.getKernelAttr().getAttr());
  }

  StepTime timeOf(Operation *kernel, const Work &work) const {
    const double computing = static_cast<double>(work.flops) / expectedFlopRate(kernel, hardware);
    const auto bytes = static_cast<double>(work.bytes);
    const double cached = cpu ? std::min(bytes, cacheBytes) * (1 - 1 / cacheSpeedUp) : 0;
    const double moving = (bytes - cached) / (hardware.limits.bandwidth * efficiency.memory);
    // A CPU's GEMM packs its operands before it multiplies. All else does both at once.
    if (cpu && exec::isGemm(kernel))
      return {.compute = computing + efficiency.launchSeconds, .memory = moving};
    if (computing > moving)
      return {.compute = computing + efficiency.launchSeconds};
    return {.memory = moving + efficiency.launchSeconds};
  }

  /// Only CUTLASS is expected to beat cuBLASLt and a kernel of its own. The trial may find better.
  StepTime timeOf(exec::LaunchOp launch, Operation *kernel, const Work &work) const {
    auto matmul = dyn_cast<exec::MatmulOp>(kernel);
    if (cpu || !matmul || !matmul.getEpilogue() || matmul.getCutlass())
      return timeOf(kernel, work);
    const int64_t product = exec::bytesOf(launch.getOutputs().front());
    const Work alone = matmul.getProductWork();
    const int64_t rest = work.bytes - alone.bytes;
    StepTime time = timeOf(kernel, alone);
    time.memory +=
        timeOf(kernel, {0, rest + product * (matmul.findEpilogue().getKeepsProduct() ? 1 : 2)})
            .memory;
    return time;
  }

  double asyncSeconds(exec::LaunchOp launch, Operation *kernel, const Work &work) const {
    const auto bytes = static_cast<double>(work.bytes);
    if (auto collective = dyn_cast<exec::CollectiveOp>(kernel)) {
      const Axes axes = collective.getShape().axes;
      return efficiency.collectiveSeconds + hopSeconds * mesh.size(axes) +
             bytes / ringRate(hardware, mesh.size(axes), /*stride=*/mesh.member(axes, 0, 1));
    }
    const double hostShare = hardware.hostMemory / static_cast<double>(hardware.ranksPerMachine);
    if (exec::runsOnHost(kernel))
      return copySeconds + bytes / (hostShare * linkEfficiency);
    return copySeconds * static_cast<double>(launch.getRows()) +
           bytes / (std::min(hardware.hostLink, hostShare) * linkEfficiency);
  }

  const SymbolTable symbols;
  const Mesh mesh;
  const Hardware &hardware;
  const bool cpu;
  const Efficiency efficiency;
};

} // namespace

double ringRate(const Hardware &hardware, int64_t ranks, int64_t stride) {
  // A ring crosses the network once per machine, sharing it with that machine's other rings.
  const auto rings = static_cast<double>(std::min(stride, hardware.ranksPerMachine));
  const bool leaves = ranks * stride > hardware.ranksPerMachine;
  return linkEfficiency *
         (leaves ? std::min(hardware.link, hardware.network / rings) : hardware.link);
}

StringRef lastEntryOf(ModuleOp program) {
  for (const StringRef name : {"last", "eval", entries::decode})
    if (auto entry = program.lookupSymbol<func::FuncOp>(name);
        entry && !entry.getOps<exec::LaunchOp>().empty())
      return name;
  return "logits";
}

StepEstimate estimateStep(ModuleOp program, const Hardware &hardware, int64_t accumulation) {
  Simulation simulation(program, hardware);
  const StringRef last = lastEntryOf(program);
  if (accumulation > 1)
    simulation.play(last == "last" ? "micro" : last, accumulation - 1);
  simulation.play(last, 1);
  return std::move(simulation.estimate);
}

} // namespace gptc
