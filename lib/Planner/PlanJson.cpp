#include "gptc/Planner/PlanJson.h"

#include "gptc/Analysis/MemoryCurve.h"
#include "gptc/Analysis/Stages.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "gptc/Planner/Forecast.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

// A number that is not finite, such as an unknown floor, is printed as null.
using Json = nlohmann::ordered_json;

template <typename T>
Json orNull(const std::optional<T> &value) {
  return value ? Json(*value) : Json();
}
/// A whole number is printed without a point, so that a reader can take it as an integer.
Json numberOf(double value) {
  return value == std::floor(value) && value < 0x1p63 ? Json(static_cast<int64_t>(value))
                                                      : Json(value);
}
Json orOff(int64_t value) { return value ? Json(value) : Json("off"); }

Json choiceOf(const Plan &plan) {
  const Manifest &manifest = plan.manifest;
  const Strategy &strategy = plan.strategy;
  const bool selective = strategy.recompute == Strategy::Recompute::Selective;
  return {{"target", plan.config[keys::target::kind]},
          {"precision", plan.target.precisionName()},
          {"parameters", manifest.parameters},
          {"flops_per_token", manifest.flopsPerToken},
          {"flops_per_token_full_attention", manifest.flopsPerTokenFullAttention},
          {"layout", strategy.describe()},
          {"micro_batch", manifest.microBatch},
          {"accumulation", plan.accumulation()},
          {"devices", plan.target.mesh.devices()},
          {"tensor", strategy.mesh.tensor},
          {"context", strategy.mesh.context},
          {"expert", strategy.mesh.expert},
          {"stages", strategy.mesh.pipeline},
          {"interleave", strategy.interleave},
          {"defer_weight_gradients", strategy.defers},
          {"zero", strategy.zero},
          {"bytes_sent", manifest.bytesSent},
          {"loss_chunk", orOff(strategy.lossChunk)},
          {"recompute", strategy.recomputeWord()},
          {"recompute_bytes", selective ? Json(strategy.recomputeBytes) : Json()},
          {"rematerialize", !strategy.keepsAll},
          {"deterministic", plan.config[keys::train::deterministic]},
          {"offload", strategy.offloadWords()},
          {"recompute_layers", strategy.recomputeLayers},
          {"tile_size", orOff(strategy.tileBytes)},
          {"pipeline", plan.pipeline},
          {"notes", manifest.choices}};
}

void addMemory(Json &json, const std::string &side, const MemoryBreakdown &memory) {
  json[side + "_bytes"] = memory.total();
  json[side + "_bytes_by_kind"] = {
      {"parameters", memory.parameters}, {"gradients", memory.gradients},
      {"optimizer", memory.optimizer},   {"inputs_and_outputs", memory.inputsAndOutputs},
      {"key_value_cache", memory.cache}, {"scratch", memory.scratch}};
}

Json verdictOf(const Plan &plan) {
  const MemoryBreakdown &memory = plan.manifest.memory;
  Json runnersUp = Json::array();
  for (const StrategyCost &other : plan.runnersUp)
    runnersUp.push_back({{"layout", other.strategy.describe()},
                         {"step_seconds", other.seconds},
                         {"device_bytes", other.deviceBytes},
                         {"host_bytes", other.hostBytes}});
  const mlir::ModuleOp stage = largestStageOf(*plan.program);
  const int64_t otherSlots =
      (countIn(stage, slotsAttrName) - 1) * countIn(stage, slotBytesAttrName);
  return {{"live_bytes", memory.total() - memory.scratch + peakLiveScratch(stage) + otherSlots},
          {"driver_reserve_bytes", plan.target.driverReserve},
          {"budget_bytes", orNull(plan.target.budget)},
          {"host_budget_bytes", orNull(plan.target.hostBudget)},
          {"fits", plan.fits()},
          {"shortfall_bytes", plan.deviceShortfall()},
          {"host_shortfall_bytes", plan.hostShortfall()},
          {"changes_that_fit", plan.remedies},
          {"runners_up", runnersUp},
          {"checkpoint_bytes", Forecast(plan).checkpointBytes},
          {"checkpoint_copy_bytes", plan.checkpointCopyBytes()},
          {"launches", plan.costs().total().launches},
          {"kernels", plan.kernels()}};
}

Json longestOf(const LongestSequence &longest) {
  constexpr const char *limits[] = {"device_memory",  "host_memory", "positions",
                                    "sliding_window", "loss_chunk",  "sizes"};
  return {{"longest_sequence", longest.tokens},
          {"longest_sequence_limit", limits[static_cast<int>(longest.limit)]},
          {"longest_sequence_exceeds_context", orNull(longest.exceededContext)}};
}

Json timeOf(const Plan &plan) {
  const StepTime &time = plan.estimate.time;
  const std::string &gpu = plan.target.hardware.gpu;
  return {{"device", gpu.empty() ? Json() : Json(gpu)},
          {"step_seconds", time.total()},
          {"tokens_per_second", plan.tokensPerSecond()},
          {"seconds_by_kind",
           {{"compute", time.compute},
            {"memory", time.memory},
            {"communication", time.communication},
            {"offload", time.offload},
            {"idle", time.idle}}},
          {"idle_share", idleShareOf(plan.estimate.tasks)}};
}

Json forecastOf(const Plan &plan) {
  const Forecast forecast(plan);
  const Forecast::Range range = Forecast::ofRate(forecast.tokensPerSecond);
  return {{"tokens_per_second_range", {numberOf(range.low), numberOf(range.high)}},
          {"mfu", orNull(forecast.mfu)},
          {"mfu_full_attention", orNull(forecast.mfuFullAttention)},
          {"run_seconds", orNull(forecast.runSeconds)},
          {"gpu_hours", orNull(forecast.gpuHours)},
          {"determinism_cost", determinismCost(plan)}};
}

Json kernelCostsOf(const Plan &plan) {
  const KernelCosts costs = plan.costs();
  Json kernels = Json::array();
  for (const KernelCost &cost : costs.kernels()) {
    const auto seconds = plan.estimate.kernelSeconds.find(cost.name);
    kernels.push_back(
        {{"name", cost.name},
         {"category", cost.category},
         {"launches", cost.launches},
         {"flops", numberOf(cost.flops)},
         {"bytes", numberOf(cost.bytes)},
         {"floor_seconds", cost.floorSeconds},
         {"seconds", seconds == plan.estimate.kernelSeconds.end() ? 0 : seconds->second}});
  }
  return {{"floor_seconds", costs.total().floorSeconds},
          {"memory_bound_share", costs.memoryBoundShare()},
          {"kernels", kernels}};
}

Json timelineOf(const Plan &plan) {
  mlir::ModuleOp program = largestStageOf(*plan.program);
  mlir::Block &entry = program.lookupSymbol<mlir::func::FuncOp>(lastEntryOf(program)).front();
  std::vector<gpt::Phase> phases;
  for (const exec::LaunchOp launch : entry.getOps<exec::LaunchOp>())
    phases.push_back(gpt::originOf(launch).getPhase());
  // The chunks of the loss alternate with their gradients, and are shown as one stretch.
  if (const auto first = llvm::find(phases, gpt::Phase::Loss); first != phases.end())
    std::fill(first, llvm::find(llvm::reverse(phases), gpt::Phase::Loss).base(), gpt::Phase::Loss);
  Json timeline = Json::array();
  const auto point = [&](double seconds, gpt::Phase phase, int64_t device, int64_t host) {
    timeline.push_back({{"seconds", seconds},
                        {"phase", gpt::stringifyPhase(phase).str()},
                        {"scratch", device},
                        {"host_scratch", host}});
  };
  for (auto [start, phase, device, host] :
       llvm::zip(plan.estimate.starts, phases, liveScratch(entry, false), liveScratch(entry, true)))
    point(start, phase, device, host);
  point(plan.estimate.starts.back(), phases.back(), 0, 0);
  return timeline;
}

Json scheduleOf(const Plan &plan) {
  Json schedule = Json::array();
  for (const TimedTask &task : plan.estimate.tasks)
    schedule.push_back({{"stage", task.stage},
                        {"kind", gpt::stringifyTask(static_cast<gpt::Task>(task.shape.kind)).str()},
                        {"start", task.start},
                        {"end", task.end}});
  return schedule;
}

Json fusionsOf(const Plan &plan) {
  Json fusions = Json::array();
  for (auto launched : largestStageOf(*plan.program).getOps<exec::KernelDefinition>()) {
    auto matmul = llvm::dyn_cast<exec::MatmulOp>(*launched);
    auto kernel = matmul ? matmul.findEpilogue() : llvm::dyn_cast<exec::KernelOp>(*launched);
    auto fused =
        kernel ? llvm::dyn_cast<mlir::FusedLocWith<mlir::ArrayAttr>>(kernel.getLoc()) : nullptr;
    const std::string name = mlir::SymbolTable::getSymbolName(launched).str();
    if (!fused || !plan.estimate.kernelSeconds.contains(name))
      continue;
    Json ops = Json::array();
    for (const llvm::StringRef op : fused.getMetadata().getAsValueRange<mlir::StringAttr>())
      ops.push_back(op.str());
    fusions.push_back({{"kernel", name}, {"ops", ops}});
  }
  return fusions;
}

} // namespace

std::string reportAsJson(const Plan &plan, PlanDetail detail) {
  Json json = choiceOf(plan), estimates = timeOf(plan);
  addMemory(json, "device", plan.manifest.memory);
  addMemory(json, "host", plan.manifest.hostMemory);
  if (detail != PlanDetail::Run) {
    json.update(verdictOf(plan));
    if (plan.longest)
      json.update(longestOf(*plan.longest));
    estimates.update(forecastOf(plan));
    estimates.update(kernelCostsOf(plan));
  }
  json["estimates"] = estimates;
  if (detail == PlanDetail::Page) {
    json["timeline"] = timelineOf(plan);
    json["schedule"] = scheduleOf(plan);
    json["fusions"] = fusionsOf(plan);
    if (plan.longest)
      json["longest_sequence_note"] = plan.longest->explain();
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace gptc
