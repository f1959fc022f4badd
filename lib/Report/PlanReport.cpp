#include "gptc/Report/PlanReport.h"

#include "PlanPage.h"
#include "gptc/Planner/Forecast.h"
#include "gptc/Planner/PlanJson.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <cmath>

namespace gptc {
namespace {

std::string cell(const std::string &text) { return strFormat("{:>10}  ", text); }

std::string describeFit(const Plan &plan) {
  const Target &target = plan.target;
  const std::string needed = formatBytes(plan.manifest.memory.total());
  const char *where = target.mesh.devices() > 1 ? " on each device" : "";
  if (plan.hostShortfall() && !plan.deviceShortfall())
    return labelled("fits",
                    strFormat("no: the host is {} short", formatBytes(plan.hostShortfall())));
  if (!target.budget)
    return labelled("fits", strFormat("unknown: it needs {}{}; set target.device or memory.budget",
                                      needed, where));
  return labelled("fits", strFormat("{}: it needs {} of {}{}", plan.fits() ? "yes" : "no", needed,
                                    formatBytes(*target.budget), where));
}

std::string describeDuration(double seconds) {
  std::pair<double, const char *> unit{1, " seconds"};
  for (const std::pair<double, const char *> &larger :
       {std::pair{60.0, " minutes"}, {3600.0, " hours"}, {86400.0, " days"}})
    if (seconds >= 2 * larger.first)
      unit = larger;
  return Forecast::ofTime(seconds / unit.first).describe() + unit.second;
}

std::string describeDeterminism(const Plan &plan) {
  if (plan.target.backend() == Backend::Cpu)
    return "";
  const long percent = std::lround(100 * determinismCost(plan));
  if (!plan.config[keys::train::deterministic])
    return labelled("repeats",
                    strFormat("no: train.deterministic is false, which gains {}",
                              percent ? strFormat("about {}% in speed", percent) : "nothing here"));
  return labelled("repeats", strFormat("bit for bit; train.deterministic=false would {}",
                                       percent ? strFormat("be about {}% faster", percent)
                                               : "gain nothing here"));
}

std::string describeAnswer(const Plan &plan) {
  const Forecast forecast(plan);
  const std::string &gpu = plan.target.hardware.gpu;
  std::string text =
      describeFit(plan) +
      labelled("speed", strFormat("{} tokens/s{}: an estimate for {}, not a measurement",
                                  Forecast::ofRate(forecast.tokensPerSecond).describe(),
                                  plan.target.mesh.devices() > 1 ? " in all" : "",
                                  gpu.empty() ? "this kind of CPU" : "the " + gpu));
  if (forecast.mfu)
    text +=
        labelled("MFU", strFormat("{}%; {}% if attention is counted in full",
                                  Forecast::ofRate(100 * *forecast.mfu).describe(),
                                  Forecast::ofRate(100 * *forecast.mfuFullAttention).describe()));
  const bool packsPairs =
      plan.config.is(keys::train::objective, "dpo") && plan.config[keys::data::pack];
  if (forecast.steps)
    text += labelled(
        "run",
        strFormat(
            "{}{} for {}{}", describeDuration(*forecast.runSeconds),
            forecast.gpuHours
                ? strFormat(", or {} GPU-hours,", Forecast::ofTime(*forecast.gpuHours).describe())
                : "",
            formatCount(*forecast.steps, "step"),
            packsPairs ? ", if each pair fills a sequence; shorter pairs are packed, and take less"
                       : ""));
  else
    text += labelled("run", strFormat("unknown; give its length as train.steps{}",
                                      packsPairs ? "" : " or train.tokens"));
  text += labelled("checkpoint", formatBytes(forecast.checkpointBytes));
  if (const int64_t copy = plan.checkpointCopyBytes())
    text += labelled("", strFormat("saved in the background, from {} more of host memory{}",
                                   formatBytes(copy),
                                   plan.target.mesh.devices() > 1 ? " for each rank" : ""));
  else if (!plan.manifest.checkpointCopyFits)
    text +=
        labelled("", strFormat("saving pauses training: the budget has no room for a copy of {}",
                               formatBytes(plan.manifest.checkpointCopyBytes)));
  return text + describeDeterminism(plan) + "\n";
}

std::string describeChoice(const Plan &plan) {
  const Manifest &manifest = plan.manifest;
  std::string text =
      labelled("target", strFormat("{}{}", plan.config[keys::target::kind],
                                   plan.config.has(keys::target::device)
                                       ? ", " + plan.config[keys::target::device]
                                       : "")) +
      labelled("precision", plan.target.precisionName()) +
      labelled("parameters", formatCount(manifest.parameters)) +
      labelled("FLOPs",
               strFormat("{} a token; {} with full attention", formatCount(manifest.flopsPerToken),
                         formatCount(manifest.flopsPerTokenFullAttention))) +
      labelled(plan.fits() ? "choice" : "closest", plan.strategy.describe()) +
      labelled("batch",
               manifest.describeBatch(plan.config[keys::train::globalBatch], plan.target.mesh)) +
      labelled("compiler", formatCount(std::ssize(plan.kernels()), "kernel"));
  for (const std::string &choice : manifest.choices)
    text += labelled("", choice);
  return text;
}

std::string describeKinds(const MemoryBreakdown &memory) {
  std::string text;
  for (const auto &[name, bytes] : {std::pair{"parameters", memory.parameters},
                                    {"gradients", memory.gradients},
                                    {"optimizer", memory.optimizer},
                                    {"inputs and outputs", memory.inputsAndOutputs},
                                    {"key-value cache", memory.cache},
                                    {"scratch: activations and workspaces", memory.scratch}})
    if (bytes)
      text += labelled("", strFormat("{}{}", cell(formatBytes(bytes)), name));
  return text;
}

std::string describeBudget(const char *label, int64_t budget, const std::string &source,
                           int64_t shortfall) {
  return labelled(label,
                  strFormat("{}{}: {}", cell(formatBytes(budget)), source,
                            shortfall ? "does not fit, by " + formatBytes(shortfall) : "fits"));
}

std::string describeMemory(const Plan &plan) {
  const Target &target = plan.target;
  const bool several = target.mesh.devices() > 1;
  std::string text =
      labelled("memory", strFormat("{}{}", cell(formatBytes(plan.manifest.memory.total())),
                                   several ? "on each device" : "in all")) +
      describeKinds(plan.manifest.memory);
  text += target.budget ? describeBudget("budget", *target.budget, target.budgetSource,
                                         plan.deviceShortfall())
                        : labelled("budget", "unknown; set target.device or memory.budget");
  if (target.backend() == Backend::Cpu)
    return text;
  text += labelled("host", strFormat("{}{}", cell(formatBytes(plan.manifest.hostMemory.total())),
                                     several ? "pinned by each rank" : "pinned")) +
          describeKinds(plan.manifest.hostMemory);
  if (target.hostBudget)
    return text + describeBudget("host budget", *target.hostBudget, target.hostBudgetSource,
                                 plan.hostShortfall());
  return text + labelled("host budget",
                         "unknown; the search offloads only once memory.host_budget is set");
}

std::string describeTime(const Plan &plan) {
  const StepTime &time = plan.estimate.time;
  const std::string &gpu = plan.target.hardware.gpu;
  std::string text =
      labelled("step", strFormat("{}by the cost model", cell(formatDuration(time.total()))));
  for (const auto &[name, seconds] : {std::pair{"compute", time.compute},
                                      {"memory traffic", time.memory},
                                      {"exposed communication", time.communication},
                                      {"exposed offloading", time.offload},
                                      {"waiting for other stages", time.idle}})
    if (seconds > 0)
      text += labelled("", strFormat("{}{}", cell(formatDuration(seconds)), name));
  if (gpu.empty())
    return text;
  const KernelCosts costs = plan.costs();
  return text +
         labelled(
             "floor",
             strFormat(
                 "{}at the peak rates, of which {:.1f}% is neither matrix products nor attention",
                 cell(formatDuration(costs.total().floorSeconds)), 100 * costs.memoryBoundShare()));
}

std::string describeAlternatives(const Plan &plan) {
  std::string text;
  const char *label = "runners-up";
  for (const StrategyCost &other : plan.runnersUp)
    text += labelled(std::exchange(label, ""),
                     strFormat("{}{}{}", cell(formatDuration(other.seconds)),
                               cell(formatBytes(other.deviceBytes)), other.strategy.describe()));
  label = "would fit";
  for (const std::string &remedy : plan.remedies)
    text += labelled(std::exchange(label, ""), remedy);
  return text;
}

} // namespace

std::string reportAsText(const Plan &plan, bool withKernels) {
  std::string text = describeAnswer(plan) + describeChoice(plan) + describeMemory(plan) +
                     describeTime(plan) + describeAlternatives(plan);
  if (withKernels)
    text += "\nThe kernels of one step; all figures are estimates:\n" + plan.costs().table();
  return text;
}

std::string reportAsText(const LongestSequence &longest) {
  return labelled("longest", longest.tokens ? strFormat("{} in a sequence; {}",
                                                        formatCount(longest.tokens, "token"),
                                                        longest.explain())
                                            : "no sequence fits, however short");
}

void writePage(const Plan &plan, const std::string &title, const Output &output) {
  output.write(strFormat("{}<!-- {} -->\n",
                         renderPlanPage(reportAsJson(plan, PlanDetail::Page), title),
                         output.seal()));
}

} // namespace gptc
