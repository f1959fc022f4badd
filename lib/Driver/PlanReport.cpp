#include "PlanReport.h"

#include "support/Format.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <iomanip>

namespace gptc {

std::string reportAsText(const Plan &plan) {
  const Manifest &manifest = plan.manifest;
  const MemoryBreakdown &memory = manifest.memory;
  const int64_t batch = plan.config.integer("train.global_batch");
  std::string text;
  const auto line = [&](const char *label, const auto &...parts) {
    text += concat(std::left, std::setw(12), label, parts..., "\n");
  };
  const auto share = [&](const char *name, int64_t bytes) {
    line("", std::right, std::setw(10), formatBytes(bytes), "  ", name);
  };

  line("target", plan.config.text("target.kind"),
       plan.config.has("target.device") ? ", " + plan.config.text("target.device") : "");
  line("precision", nameOf(plan.target.precision));
  line("parameters", formatCount(manifest.parameters));
  line("FLOPs", formatCount(manifest.flopsPerToken), " a token; ",
       formatCount(manifest.flopsPerTokenFullAttention), " with full attention");
  line("batch", manifest.describeBatch(batch, plan.target.mesh));
  line("compiler", formatCount(static_cast<int64_t>(plan.kernels().size()), "kernel"));
  for (const std::string &choice : manifest.choices)
    line("", choice);
  line("memory", std::right, std::setw(10), formatBytes(memory.total()),
       plan.target.mesh.devices() > 1 ? "  on each device" : "  in all");
  share("parameters", memory.parameters);
  share("gradients", memory.gradients);
  share("optimizer", memory.optimizer);
  share("inputs and outputs", memory.inputsAndOutputs);
  share("scratch: activations and workspaces", memory.scratch);
  if (plan.target.budget)
    line("budget", std::right, std::setw(10), formatBytes(*plan.target.budget), "  ",
         plan.target.budgetSource, ": ", plan.fits() ? "fits" : "does not fit");
  else
    line("budget", "unknown; set target.device or memory.budget");

  const KernelCosts costs = plan.costs();
  if (const GpuInfo *gpu = plan.floorGpu()) {
    line("floor", formatDuration(costs.total().floorSeconds), " a step, of which ", std::fixed,
         std::setprecision(1), 100 * costs.memoryBoundShare(),
         "% is neither matrix products nor attention");
    line("", "estimated from the nominal rates of the ", gpu->name,
         ", with causal attention at half",
         plan.target.mesh.devices() > 1 ? " and communication left out" : "");
  }
  return concat(text, "\nThe kernels of one step; all figures are estimates:\n", costs.table());
}

std::string reportAsJson(const Plan &plan) {
  const Manifest &manifest = plan.manifest;
  const MemoryBreakdown &memory = manifest.memory;
  const KernelCosts costs = plan.costs();
  const auto ifKnown = [](double value) {
    return std::isfinite(value) ? llvm::json::Value(value) : nullptr;
  };
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::json::OStream json(out, 2);
  json.object([&] {
    json.attribute("target", plan.config.text("target.kind"));
    json.attribute("precision", nameOf(plan.target.precision));
    json.attribute("parameters", manifest.parameters);
    json.attribute("flops_per_token", manifest.flopsPerToken);
    json.attribute("flops_per_token_full_attention", manifest.flopsPerTokenFullAttention);
    json.attribute("micro_batch", manifest.microBatch);
    json.attribute("accumulation", plan.accumulation());
    json.attribute("devices", plan.target.mesh.devices());
    json.attribute("tensor", plan.target.mesh.tensor);
    json.attribute("zero", plan.config.integer("parallel.zero"));
    json.attribute("bytes_sent", manifest.bytesSent);
    json.attribute("loss_chunk", plan.config.is("memory.loss_chunk", "off")
                                     ? llvm::json::Value("off")
                                     : plan.config.integer("memory.loss_chunk"));
    json.attribute("device_bytes", memory.total());
    json.attribute("host_bytes", 0);
    json.attributeObject("device_bytes_by_kind", [&] {
      json.attribute("parameters", memory.parameters);
      json.attribute("gradients", memory.gradients);
      json.attribute("optimizer", memory.optimizer);
      json.attribute("inputs_and_outputs", memory.inputsAndOutputs);
      json.attribute("scratch", memory.scratch);
    });
    json.attribute("driver_reserve_bytes", plan.target.driverReserve);
    json.attribute("budget_bytes", plan.target.budget);
    json.attribute("fits", plan.fits());
    json.attribute("launches", costs.total().launches);
    json.attribute("kernels", llvm::json::Array(plan.kernels()));
    json.attributeObject("estimates", [&] {
      json.attribute("device",
                     plan.floorGpu() ? llvm::json::Value(plan.floorGpu()->name) : nullptr);
      json.attribute("floor_seconds", ifKnown(costs.total().floorSeconds));
      json.attribute("memory_bound_share", ifKnown(costs.memoryBoundShare()));
      json.attributeArray("kernels", [&] {
        for (const KernelCost &cost : costs.kernels())
          json.object([&] {
            json.attribute("name", cost.name);
            json.attribute("category", cost.category);
            json.attribute("launches", cost.launches);
            json.attribute("flops", cost.flops);
            json.attribute("bytes", cost.bytes);
            json.attribute("floor_seconds", ifKnown(cost.floorSeconds));
          });
      });
    });
  });
  return text + "\n";
}

} // namespace gptc
