#include "gptc/Planner/PlanJson.h"

#include "gptc/Analysis/MemoryCurve.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "gptc/Planner/Forecast.h"
#include "llvm/Support/JSON.h"

#include <cmath>

namespace gptc {
namespace {

using llvm::json::Array;
using llvm::json::OStream;
using llvm::json::Value;

Value ifKnown(double value) { return std::isfinite(value) ? Value(value) : nullptr; }
Value orOff(int64_t value) { return value ? Value(value) : "off"; }

void writeChoice(OStream &json, const Plan &plan) {
  const Manifest &manifest = plan.manifest;
  const Strategy &strategy = plan.strategy;
  json.attribute("target", plan.config[keys::target::kind]);
  json.attribute("precision", nameOf(plan.target.precision));
  json.attribute("parameters", manifest.parameters);
  json.attribute("flops_per_token", manifest.flopsPerToken);
  json.attribute("flops_per_token_full_attention", manifest.flopsPerTokenFullAttention);
  json.attribute("layout", strategy.describe(plan.target.mesh.devices()));
  json.attribute("micro_batch", manifest.microBatch);
  json.attribute("accumulation", plan.accumulation());
  json.attribute("devices", plan.target.mesh.devices());
  json.attribute("tensor", strategy.tensor);
  json.attribute("zero", strategy.zero);
  json.attribute("bytes_sent", manifest.bytesSent);
  json.attribute("loss_chunk", orOff(strategy.lossChunk));
  json.attribute("recompute", strategy.recomputeWord());
  json.attribute("recompute_bytes", strategy.recompute == Strategy::Recompute::Selective
                                        ? Value(strategy.recomputeBytes)
                                        : nullptr);
  json.attribute("rematerialize", !strategy.keepsAll);
  json.attribute("deterministic", plan.config[keys::train::deterministic]);
  json.attribute("offload", Array(strategy.offloadWords()));
  json.attribute("tile_size", orOff(strategy.tileBytes));
  json.attribute("pipeline", plan.pipeline);
  json.attribute("notes", Array(manifest.choices));
}

void writeMemory(OStream &json, const std::string &side, const MemoryBreakdown &memory) {
  json.attribute(side + "_bytes", memory.total());
  json.attributeObject(side + "_bytes_by_kind", [&] {
    json.attribute("parameters", memory.parameters);
    json.attribute("gradients", memory.gradients);
    json.attribute("optimizer", memory.optimizer);
    json.attribute("inputs_and_outputs", memory.inputsAndOutputs);
    json.attribute("scratch", memory.scratch);
  });
}

void writeVerdict(OStream &json, const Plan &plan) {
  const MemoryBreakdown &memory = plan.manifest.memory;
  json.attribute("live_bytes", memory.total() - memory.scratch + peakLiveScratch(*plan.program));
  json.attribute("driver_reserve_bytes", plan.target.driverReserve);
  json.attribute("budget_bytes", plan.target.budget);
  json.attribute("host_budget_bytes", plan.target.hostBudget);
  json.attribute("fits", plan.fits());
  json.attribute("shortfall_bytes", plan.deviceShortfall());
  json.attribute("host_shortfall_bytes", plan.hostShortfall());
  json.attribute("changes_that_fit", Array(plan.remedies));
  json.attributeArray("runners_up", [&] {
    for (const StrategyCost &other : plan.runnersUp)
      json.object([&] {
        json.attribute("layout", other.strategy.describe(plan.target.mesh.devices()));
        json.attribute("step_seconds", other.seconds);
        json.attribute("device_bytes", other.deviceBytes);
        json.attribute("host_bytes", other.hostBytes);
      });
  });
  json.attribute("checkpoint_bytes", Forecast(plan).checkpointBytes);
  json.attribute("launches", plan.costs().total().launches);
  json.attribute("kernels", Array(plan.kernels()));
}

void writeTime(OStream &json, const Plan &plan) {
  const StepTime &time = plan.estimate.time;
  const std::string &gpu = plan.target.hardware.gpu;
  json.attribute("device", gpu.empty() ? nullptr : Value(gpu));
  json.attribute("step_seconds", time.total());
  json.attribute("tokens_per_second", plan.tokensPerSecond());
  json.attributeObject("seconds_by_kind", [&] {
    json.attribute("compute", time.compute);
    json.attribute("memory", time.memory);
    json.attribute("communication", time.communication);
    json.attribute("offload", time.offload);
  });
}

void writeForecast(OStream &json, const Plan &plan) {
  const Forecast forecast(plan);
  const Forecast::Range range = Forecast::ofRate(forecast.tokensPerSecond);
  json.attribute("tokens_per_second_range", Array{range.low, range.high});
  json.attribute("mfu", forecast.mfu);
  json.attribute("mfu_full_attention", forecast.mfuFullAttention);
  json.attribute("run_seconds", forecast.runSeconds);
  json.attribute("gpu_hours", forecast.gpuHours);
  json.attribute("determinism_cost", determinismCost(plan));
}

void writeKernels(OStream &json, const Plan &plan) {
  const KernelCosts costs = plan.costs();
  json.attribute("floor_seconds", ifKnown(costs.total().floorSeconds));
  json.attribute("memory_bound_share", ifKnown(costs.memoryBoundShare()));
  json.attributeArray("kernels", [&] {
    for (const KernelCost &cost : costs.kernels())
      json.object([&] {
        const auto seconds = plan.estimate.kernelSeconds.find(cost.name);
        json.attribute("name", cost.name);
        json.attribute("category", cost.category);
        json.attribute("launches", cost.launches);
        json.attribute("flops", cost.flops);
        json.attribute("bytes", cost.bytes);
        json.attribute("floor_seconds", ifKnown(cost.floorSeconds));
        json.attribute("seconds",
                       seconds == plan.estimate.kernelSeconds.end() ? 0 : seconds->second);
      });
  });
}

void writePictures(OStream &json, const Plan &plan) {
  mlir::ModuleOp program = *plan.program;
  mlir::Block &entry = program.lookupSymbol<mlir::func::FuncOp>(lastEntryOf(program)).front();
  std::vector<gpt::Phase> phases;
  for (const exec::LaunchOp launch : entry.getOps<exec::LaunchOp>())
    phases.push_back(gpt::originOf(launch).getPhase());
  // The chunks of the loss alternate with their gradients, and are shown as one stretch.
  if (const auto first = llvm::find(phases, gpt::Phase::Loss); first != phases.end())
    std::fill(first, llvm::find(llvm::reverse(phases), gpt::Phase::Loss).base(), gpt::Phase::Loss);
  json.attributeArray("timeline", [&] {
    const auto point = [&](double seconds, gpt::Phase phase, int64_t device, int64_t host) {
      json.value(llvm::json::Object{{"seconds", seconds},
                                    {"phase", gpt::stringifyPhase(phase)},
                                    {"scratch", device},
                                    {"host_scratch", host}});
    };
    for (auto [start, phase, device, host] : llvm::zip(
             plan.estimate.starts, phases, liveScratch(entry, false), liveScratch(entry, true)))
      point(start, phase, device, host);
    point(plan.estimate.starts.back(), phases.back(), 0, 0);
  });
  json.attributeArray("fusions", [&] {
    for (auto kernel : program.getOps<exec::KernelOp>()) {
      auto fused = llvm::dyn_cast<mlir::FusedLocWith<mlir::ArrayAttr>>(kernel.getLoc());
      if (fused && plan.estimate.kernelSeconds.contains(kernel.getSymName().str()))
        json.value(llvm::json::Object{
            {"kernel", kernel.getSymName()},
            {"ops", Array(fused.getMetadata().getAsValueRange<mlir::StringAttr>())}});
    }
  });
}

} // namespace

std::string reportAsJson(const Plan &plan, PlanDetail detail) {
  std::string text;
  llvm::raw_string_ostream out(text);
  OStream json(out, 2);
  json.object([&] {
    writeChoice(json, plan);
    writeMemory(json, "device", plan.manifest.memory);
    writeMemory(json, "host", plan.manifest.hostMemory);
    if (detail != PlanDetail::Run)
      writeVerdict(json, plan);
    json.attributeObject("estimates", [&] {
      writeTime(json, plan);
      if (detail != PlanDetail::Run) {
        writeForecast(json, plan);
        writeKernels(json, plan);
      }
    });
    if (detail == PlanDetail::Page)
      writePictures(json, plan);
  });
  return text + "\n";
}

} // namespace gptc
