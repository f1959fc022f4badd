#include "gptc/Planner/CostModel.h"

#include "KernelRates.h"
#include "gptc/Analysis/Stages.h"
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

  /// Returns the time of each task of a pipeline.
  std::vector<double> play(StringRef entry, int64_t count) {
    std::vector<double> tasks;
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
      if (isa<exec::BoundaryOp>(kernel)) {
        tasks.push_back(clock);
      } else if (const std::optional<int> queue = exec::queueOf(kernel)) {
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
    for (size_t task = 0; task < tasks.size(); ++task)
      tasks[task] = (task + 1 < tasks.size() ? tasks[task + 1] : clock) - tasks[task];
    return tasks;
  }

  double messageSeconds(int64_t bytes) const {
    return efficiency.collectiveSeconds +
           static_cast<double>(bytes) /
               ringRate(hardware, mesh.pipeline, mesh.devices() / mesh.pipeline);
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
             bytes / groupRate(hardware, mesh, axes);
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

double groupRate(const Hardware &hardware, const Mesh &mesh, Axes axes) {
  // A group's ranks need not be evenly spaced, so go by how far apart its ends are.
  const int stride = std::max(1, mesh.member(axes, 0, 1));
  return ringRate(hardware, mesh.member(axes, 0, mesh.size(axes) - 1) / stride + 1, stride);
}

StringRef lastEntryOf(ModuleOp program) {
  for (const StringRef name : {entries::last, entries::eval, entries::decode})
    if (auto entry = program.lookupSymbol<func::FuncOp>(name);
        entry && !entry.getOps<exec::LaunchOp>().empty())
      return name;
  return entries::logits;
}

StepEstimate estimateStep(ModuleOp program, const Hardware &hardware, int64_t accumulation) {
  StepEstimate estimate;
  std::vector<std::array<std::vector<double>, 2>> seconds; // Of each task, in `micro` and `last`.
  const ModuleOp largest = largestStageOf(program);
  for (const ModuleOp stage : stagesOf(program)) {
    Simulation simulation(stage, hardware);
    const StringRef last = lastEntryOf(stage);
    auto &[ofMicro, ofLast] = seconds.emplace_back();
    if (accumulation > 1)
      ofMicro = simulation.play(last == entries::last ? entries::micro : last, accumulation - 1);
    ofLast = simulation.play(last, 1);
    if (stage == largest)
      estimate = std::move(simulation.estimate);
  }
  if (largest == program || lastEntryOf(largest) != entries::last)
    return estimate;

  const Simulation links(largest, hardware);
  estimate.tasks = timePipeline(
      describeStages(program, entries::last),
      [&](int32_t stage, int32_t task, int32_t microBatch) {
        return seconds[stage][microBatch + 1 == accumulation][task];
      },
      [&](int64_t bytes) { return links.messageSeconds(bytes); });
  estimate.time.idle = std::max(0.0, std::ranges::max(estimate.tasks, {}, &TimedTask::end).end -
                                         estimate.time.total());
  return estimate;
}

} // namespace gptc
