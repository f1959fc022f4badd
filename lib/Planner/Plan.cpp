#include "gptc/Planner/Plan.h"

#include "Remedies.h"
#include "gptc/Analysis/Stages.h"
#include "gptc/Codegen/Codegen.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Planner/PlanJson.h"
#include "gptc/Planner/Search.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace gptc {
namespace {

std::vector<std::string> describeOffload(const Plan &plan) {
  const Strategy &strategy = plan.strategy;
  if (plan.target.backend() == Backend::Cpu && statedOffloads(plan.config).any())
    return {"nothing is offloaded, although that was asked for: the CPU has one memory"};
  std::vector<std::string> lines;
  if (strategy.offload.optimizer)
    lines.push_back(strFormat("the optimizer runs on the host, {}",
                              strategy.zero >= 2 ? "which also keeps the gradients"
                                                 : "and is sent the gradients once a step"));
  if (strategy.offload.parameters)
    lines.emplace_back("weights are fetched from the host a layer ahead");
  if (strategy.offload.activations)
    lines.emplace_back("saved activations wait on the host");
  return lines;
}

std::vector<std::string> describeChoices(const Plan &plan, const Lowering &lowering) {
  const Config &config = plan.config;
  std::vector<std::string> choices = lowering.notes();
  llvm::append_range(choices, describeParallelism(config, plan.target.mesh, plan.manifest));
  const bool hasLoss = config[keys::compiler::backward] || !config[keys::compiler::generate];
  const int64_t tokens =
      plan.manifest.microBatch * plan.manifest.sequence / plan.strategy.mesh.context;
  const int64_t chunk = plan.strategy.lossChunk;
  const std::string size = formatBytes((chunk ? chunk : tokens) *
                                       lowering.logitBytesPerToken(plan.strategy.mesh.tensor));
  // Where the fusion could not fire, a remark has said why.
  if (hasLoss && chunk && !plan.program.get()->hasAttr(gpt::wholeLogitsAttrName))
    choices.push_back(strFormat("loss fused with the projection: {} of {}, {} of logits at a time",
                                formatCount(ceilDiv(tokens, chunk), "chunk"),
                                formatCount(chunk, "token"), size));
  else if (hasLoss && !chunk)
    choices.push_back(strFormat("loss not chunked (memory.loss_chunk is off): {} of logits", size));
  if (!plan.estimate.tasks.empty())
    choices.push_back(
        strFormat("the stages' schedule leaves them idle for about {:.1f}% of the time{}",
                  100 * idleShareOf(plan.estimate.tasks),
                  plan.accumulation() < plan.target.mesh.pipeline
                      ? ", as a step has fewer micro-batches than stages"
                      : ""));
  llvm::append_range(choices, describeOffload(plan));
  for (const auto key :
       {keys::compiler::fuse, keys::compiler::epilogues, keys::compiler::foldAccumulation,
        keys::compiler::overlap, keys::compiler::inPlace, keys::compiler::reuseMemory})
    if (!config[key])
      choices.push_back(strFormat("{} is off, which costs time or memory", key));
  if (config[keys::debug::sanitize])
    choices.emplace_back("built with sanitizers (debug.sanitize), which is slow");
  return choices;
}

int64_t excessOver(const std::optional<int64_t> &budget, const MemoryBreakdown &memory) {
  return budget ? std::max<int64_t>(0, memory.total() - *budget) : 0;
}

/// The copy for a background save shares the CPU's one memory, or else a GPU's host's.
bool hasRoomForCopy(const Manifest &manifest, const Target &target) {
  const bool cpu = target.backend() == Backend::Cpu;
  return (cpu ? manifest.memory : manifest.hostMemory).total() + manifest.checkpointCopyBytes <=
         (cpu ? target.budget : target.hostBudget).value_or(INT64_MAX);
}

/// Rejects an absurd (probably mistyped) size early, since searching for a layout and then for
/// remedies would take minutes.
void refuseHopelessSize(const Lowering &lowering) {
  constexpr int64_t maxBytes = int64_t{16} << 40;
  const int64_t devices = lowering.target.mesh.devices();
  const double parameters = lowering.workload.parameters;
  if (parameters * sizeof(float) / static_cast<double>(devices) > maxBytes)
    throw InputError(
        strFormat("not enough memory: the model's {} parameters alone would take over {} on {}; "
                  "check the sizes under 'model', and 'target.devices'",
                  formatCount(static_cast<int64_t>(parameters)), formatBytes(maxBytes),
                  devices > 1 ? strFormat("each of {} devices", devices) : "one device"));
}

} // namespace

Plan::Plan(const Config &requested, const Target &target)
    : context(makeContext()), config(requested) {
  const Lowering lowering(*context, requested, target);
  refuseHopelessSize(lowering);
  Found found = searchFastest(lowering);
  strategy = found.chosen.strategy;
  pipeline = lowering.pipelineFor(strategy);
  program = std::move(found.chosen.program);
  manifest = std::move(found.chosen.manifest);
  estimate = std::move(found.chosen.estimate);
  runnersUp = std::move(found.runnersUp);
  this->target = target.withMesh(strategy.mesh);
  strategy.settle(config);

  const Workload &workload = lowering.workload;
  const KernelCosts kernelCosts = costs();
  manifest.parameters = static_cast<int64_t>(workload.parameters);
  for (const KernelCost &cost : kernelCosts.kernels())
    if (cost.category == "collective" || cost.category == "boundary")
      manifest.bytesSent += static_cast<int64_t>(cost.bytes);
  manifest.flopsPerToken = static_cast<int64_t>(workload.parameterFlops + workload.attentionFlops);
  manifest.flopsPerTokenFullAttention =
      static_cast<int64_t>(workload.parameterFlops + workload.fullAttentionFlops);
  manifest.stepSeconds = static_cast<int64_t>(std::min(estimate.time.total(), 1e9));
  manifest.checkpointCopyFits = hasRoomForCopy(manifest, this->target);
  const std::vector<std::string> choices = describeChoices(*this, lowering);
  manifest.choices.insert(manifest.choices.begin(), choices.begin(), choices.end());
  manifest.choices.push_back(
      strFormat("{} launches a step", formatCount(kernelCosts.total().launches)));
  manifest.plan = reportAsJson(*this, PlanDetail::Run);
  if (!fits())
    remedies = findRemedies(requested, *this);
}

int64_t Plan::deviceShortfall() const { return excessOver(target.budget, manifest.memory); }
int64_t Plan::hostShortfall() const { return excessOver(target.hostBudget, manifest.hostMemory); }

void Plan::requireFit() const {
  if (fits())
    return;
  const char *who = target.mesh.devices() > 1 ? "each rank" : "the run";
  const MemoryBreakdown &memory = manifest.memory;
  std::vector<std::string> needs;
  if (deviceShortfall())
    needs.push_back(strFormat("{} needs {} ({} of state for {}, and {} of scratch at micro-batch "
                              "{}), but {} is {}, which is {} short",
                              who, formatBytes(memory.total()),
                              formatBytes(memory.total() - memory.scratch),
                              formatCount(manifest.parameters, "parameter"),
                              formatBytes(memory.scratch), manifest.microBatch, target.budgetSource,
                              formatBytes(*target.budget), formatBytes(deviceShortfall())));
  if (hostShortfall())
    needs.push_back(strFormat("{} needs {} on the host, but {} is {}, which is {} short", who,
                              formatBytes(manifest.hostMemory.total()), target.hostBudgetSource,
                              formatBytes(*target.hostBudget), formatBytes(hostShortfall())));
  throw InputError(strFormat(
      "not enough memory: {}{}{}", join(needs, "; and "),
      remedies.empty() ? "; use a smaller model, or devices with more memory ('target.device' "
                         "names a GPU to plan for), or train adapters with 'lora.rank'"
                       : "; it would fit with any of:\n  ",
      join(remedies, "\n  ")));
}

std::vector<std::string> Plan::kernels() const {
  std::vector<std::string> names;
  llvm::StringSet<> seen;
  for (ModuleOp stage : stagesOf(*program))
    for (Operation &op : stage.getOps())
      if (exec::isLaunchable(&op) && seen.insert(SymbolTable::getSymbolName(&op)).second)
        names.push_back(SymbolTable::getSymbolName(&op).str());
  return names;
}

int64_t Plan::accumulation() const { return strategy.microBatches(config); }

int64_t Plan::checkpointCopyBytes() const {
  const bool allowed =
      config.is(keys::checkpoint::background, "auto") || config[keys::checkpoint::background];
  return config[keys::checkpoint::enabled] && allowed && manifest.checkpointCopyFits
             ? manifest.checkpointCopyBytes
             : 0;
}

double Plan::tokensPerSecond() const {
  return static_cast<double>(config[keys::train::globalBatch] * manifest.sequence) /
         estimate.time.total();
}

KernelCosts Plan::costs() const {
  KernelCosts costs(target.kind == TargetKind::Cpu ? Limits() : target.hardware.limits);
  const SymbolTable symbols(largestStageOf(*program));
  const auto add = [&](StringRef entry, int64_t calls) {
    for (auto launch : symbols.lookup<func::FuncOp>(entry).getOps<exec::LaunchOp>()) {
      Operation *kernel = symbols.lookup(launch.getKernel());
      costs.add(launch.getKernel().str(), exec::categoryOf(kernel).str(),
                exec::arithmeticOf(kernel), cast<exec::KernelDefinition>(kernel).getWork(launch),
                calls);
    }
  };
  add(entries::micro, accumulation() - 1);
  add(entries::last, 1);
  return costs;
}

ProgramSource Plan::emit() const {
  FailureOr<ProgramSource> source =
      emitProgram(*program, {target.backend(), target.threads, config.toJson(), manifest.toJson(),
                             target.cpuUnit});
  if (failed(source))
    throw RunError("the program could not be emitted, which is a bug in gptc");
  return std::move(*source);
}

} // namespace gptc
