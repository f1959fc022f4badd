#include "gptc/Planner/Forecast.h"

#include "gptc/Analysis/Stages.h"
#include "gptc/Planner/Lowering.h"
#include "support/base/Format.h"

#include <cmath>

namespace gptc {

/// The cost model assumes that everything goes well, so a run is more often slower than faster.
static constexpr double slowest = 0.7, fastest = 1.1;

static double toTwoDigits(double value) {
  if (value <= 0)
    return 0;
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return unit < 1 ? std::round(value / unit) / std::round(1 / unit)
                  : std::round(value / unit) * unit;
}

std::string Forecast::Range::describe() const {
  const auto number = [](double value) {
    return value >= 10 && value < 1e18 ? formatCount(std::llround(value))
                                       : strFormat("{:g}", value);
  };
  return strFormat("{} to {}", number(low), number(high));
}

Forecast::Range Forecast::ofRate(double rate) {
  return {toTwoDigits(rate * slowest), toTwoDigits(rate * fastest)};
}

Forecast::Range Forecast::ofTime(double time) {
  return {toTwoDigits(time / fastest), toTwoDigits(time / slowest)};
}

bool isInCheckpoints(const StateInfo &state, const Config &config) {
  if (state.name.starts_with(states::teacherPrefix))
    return false;
  const bool refersToBase = config.has(keys::lora::rank) || config.has(keys::model::quantize);
  return (state.kind == StateKind::Parameter && !(state.frozen && refersToBase)) ||
         state.kind == StateKind::Slot;
}

Forecast::Forecast(const Plan &plan) : tokensPerSecond(plan.tokensPerSecond()) {
  const Config &config = plan.config;
  const Manifest &manifest = plan.manifest;
  const double devices = plan.target.mesh.devices();
  const bool gpu = plan.target.backend() == Backend::Cuda;
  if (gpu) {
    const double share = tokensPerSecond / devices / peakFlopsOf(config, plan.target);
    mfu = share * static_cast<double>(manifest.flopsPerToken);
    mfuFullAttention = share * static_cast<double>(manifest.flopsPerTokenFullAttention);
  }

  if (config.has(keys::train::steps))
    steps = config[keys::train::steps];
  else if (config.has(keys::train::tokens))
    steps =
        ceilDiv(config[keys::train::tokens], config[keys::train::globalBatch] * manifest.sequence);
  if (steps)
    runSeconds = static_cast<double>(*steps) * plan.estimate.time.total();
  if (steps && gpu)
    gpuHours = *runSeconds * devices / 3600;

  for (const StateInfo &state : manifest.state)
    if (isInCheckpoints(state, config))
      checkpointBytes +=
          elementBytes(ElementType::F32) * mlir::ShapedType::getNumElements(state.shape);
}

static double stepSecondsIf(const Plan &plan, bool deterministic) {
  const mlir::OwningOpRef<mlir::ModuleOp> program = plan.program.get().clone();
  for (mlir::ModuleOp stage : stagesOf(*program))
    for (auto attention : stage.getOps<exec::AttentionOp>())
      attention.configureLibrary(allowsCudnn(plan.config, plan.target), deterministic,
                                 plan.target.hardware.sm);
  return estimateStep(*program, plan.target.hardware, plan.accumulation()).time.total();
}

double determinismCost(const Plan &plan) {
  return stepSecondsIf(plan, true) / stepSecondsIf(plan, false) - 1;
}

} // namespace gptc
