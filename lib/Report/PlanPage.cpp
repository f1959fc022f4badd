// Fills each <?part?> of PlanPage.html from a plan's JSON.
#include "PlanPage.h"

#include "PlanCharts.h"
#include "PlanPage.html.h"
#include "ScheduleChart.h"
#include "gptc/Planner/Forecast.h"
#include "support/base/Format.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

/// Reads a JSON object. What is absent or null is zero or empty.
class Fields {
public:
  explicit Fields(const nlohmann::json *object = nullptr) : object(object) {}

  std::optional<int64_t> ifInteger(const char *key) const {
    return at(key).is_number_integer() ? std::optional(at(key).get<int64_t>()) : std::nullopt;
  }
  int64_t integer(const char *key) const { return ifInteger(key).value_or(0); }
  double number(const char *key) const { return at(key).is_number() ? at(key).get<double>() : 0; }
  bool flag(const char *key) const { return at(key) == true; }
  llvm::StringRef text(const char *key) const {
    return at(key).is_string() ? llvm::StringRef(at(key).get_ref<const std::string &>()) : "";
  }
  std::string html(const char *key) const { return escapeHtml(text(key)); }
  Fields fields(const char *key) const { return Fields(&at(key)); }

  std::vector<Fields> rows(const char *key) const {
    std::vector<Fields> result;
    for (const nlohmann::json &value : at(key))
      result.emplace_back(&value);
    return result;
  }

  std::vector<std::string> htmlList(const char *key) const {
    std::vector<std::string> result;
    for (const nlohmann::json &value : at(key))
      result.push_back(escapeHtml(value.get<std::string>()));
    return result;
  }

private:
  const nlohmann::json &at(const char *key) const {
    static const nlohmann::json null;
    return object && object->contains(key) ? (*object)[key] : null;
  }

  const nlohmann::json *object;
};

/// A key of the plan, and what the page calls it.
struct Kind {
  const char *key, *name;
};

/// The device's memory or the host's, and its keys in the plan.
struct Space {
  const char *name, *bytes, *byKind, *budget, *shortfall, *scratch;
};

} // namespace

// clang-format off
constexpr Space device{"Device", "device_bytes", "device_bytes_by_kind", "budget_bytes",
                       "shortfall_bytes", "scratch"};
constexpr Space host{"Host", "host_bytes", "host_bytes_by_kind", "host_budget_bytes",
                     "host_shortfall_bytes", "host_scratch"};
// clang-format on

/// From the bottom of a chart up. The keys are also CSS classes.
constexpr Kind memoryKinds[] = {{"parameters", "parameters"},
                                {"gradients", "gradients"},
                                {"optimizer", "optimizer"},
                                {"inputs_and_outputs", "inputs and outputs"},
                                {"key_value_cache", "key-value cache"},
                                {"scratch", "activations and scratch"}};
constexpr Kind timeKinds[] = {{"compute", "compute"},
                              {"memory", "memory traffic"},
                              {"communication", "exposed communication"},
                              {"offload", "exposed offload"}};
constexpr Kind kernelKinds[] = {{"matmul", "matrix products"},
                                {"attention", "attention"},
                                {"cached_attention", "attention over the cache"},
                                {"causal_conv", "causal convolutions"},
                                {"gated_delta_rule", "gated delta rules"},
                                {"generated", "generated kernels"},
                                {"quantize", "casts to FP8"},
                                {"dequantize", "expanding NF4"},
                                {"scatter", "scatters"},
                                {"collective", "collectives"},
                                {"transfer", "host transfers"},
                                {"host", "work on the host"},
                                {"sort", "sorting by expert"},
                                {"grouped_matmul", "experts' products"},
                                {"grouped_sum", "experts' sums"}};

// Markup helpers. They take HTML, so the plan's text is escaped where it is read.

static std::string tag(const char *name, const std::string &html, const std::string &classes = "") {
  return strFormat("<{}{}>{}</{}>", name, classes.empty() ? "" : " class='" + classes + "'", html,
                   name);
}

static std::string row(const std::vector<std::string> &cells, const char *cellTag = "td") {
  std::string html;
  for (const std::string &cell : cells)
    html += tag(cellTag, cell);
  return tag("tr", html) + "\n";
}

static std::string list(const std::vector<std::string> &items) {
  std::string html;
  for (const std::string &item : items)
    html += tag("li", item) + "\n";
  return tag("ul", html);
}

static std::string note(const std::string &html) { return tag("p", html, "note"); }

static std::string card(const std::string &heading, const std::string &body,
                        const std::string &classes = "") {
  return tag("section", tag("h2", heading) + "\n" + body, classes) + "\n";
}

static std::string bar(double part, double whole) {
  return strFormat("<div class='bar'><div style='width:{}'></div></div>",
                   formatPercent(part, whole));
}

static std::string size(int64_t bytes) {
  if (bytes == 0)
    return "–";
  return strFormat("<span title='{}'>{}</span>", formatCount(bytes, "byte"), formatBytes(bytes));
}

static std::string duration(double seconds) {
  if (seconds <= 0)
    return "–";
  return seconds < 5e-5 ? "&lt; 0.1 ms" : formatDuration(seconds);
}

static std::string timeBar(const char *name, double seconds, double stepSeconds) {
  return row({name + bar(seconds, stepSeconds), duration(seconds),
              tag("small", formatPercent(seconds, stepSeconds))});
}

// The page's parts, from the top down.

static bool offloads(Fields plan) { return !plan.htmlList("offload").empty(); }
static bool onCpu(Fields plan) { return plan.text("target") == "cpu"; }
static double stepSeconds(Fields plan) { return plan.fields("estimates").number("step_seconds"); }

static std::vector<Space> spaces(Fields plan) {
  return offloads(plan) ? std::vector{device, host} : std::vector{device};
}

static std::string memoryName(Fields plan, const Space &space) {
  return onCpu(plan) ? "Memory" : strFormat("{} memory", space.name);
}

static std::string estimatedFor(Fields plan) {
  const std::string gpu = plan.fields("estimates").html("device");
  return gpu.empty() ? "the CPU" : "the " + gpu;
}

static std::string header(Fields plan, const std::string &title) {
  const bool bounded = plan.ifInteger(device.budget).has_value();
  const std::string verdict = !plan.flag("fits") ? tag("span", "✗ Does not fit", "verdict over")
                              : bounded          ? tag("span", "✓ Fits", "verdict")
                                                 : tag("span", "No budget", "verdict unknown");
  const std::string facts = strFormat(
      "{} in {} on {}. Memory is each rank's. All times are estimates for {}, not measurements.",
      formatCount(plan.integer("parameters"), "parameter"), plan.html("precision"),
      formatCount(plan.integer("devices"), onCpu(plan) ? "rank" : "device"), estimatedFor(plan));
  return tag("header",
             tag("div", tag("h1", title) + verdict) + tag("p", plan.html("layout")) + note(facts)) +
         "\n";
}

static std::string shortfall(Fields plan) {
  if (plan.flag("fits"))
    return "";
  std::vector<std::string> needs, changes = plan.htmlList("changes_that_fit");
  for (const Space &space : spaces(plan))
    if (const int64_t bytes = plan.integer(space.shortfall))
      needs.push_back(size(bytes) +
                      (onCpu(plan) ? "" : " on the " + llvm::StringRef(space.name).lower()));
  for (std::string &change : changes)
    change = tag("code", change);
  return card("Over the budget by " + join(needs, " and "),
              changes.empty() ? tag("p", "No small change makes it fit.")
                              : tag("p", "Any one of these changes would fit:") + list(changes),
              "over");
}

static std::string tiles(Fields plan) {
  std::string html;
  for (const Space &space : spaces(plan)) {
    const int64_t bytes = plan.integer(space.bytes);
    const std::optional<int64_t> budget = plan.ifInteger(space.budget);
    html += card(memoryName(plan, space),
                 tag("strong", size(bytes)) +
                     (budget ? " " + tag("small", "of " + size(*budget)) + bar(bytes, *budget)
                             : note("the budget is unknown")),
                 plan.integer(space.shortfall) > 0 ? "over" : "");
  }
  if (const int64_t longest = plan.integer("longest_sequence"))
    html += card("Longest sequence",
                 tag("strong", formatCount(longest)) + note(plan.html("longest_sequence_note")));
  html += card("Estimated step", tag("strong", duration(stepSeconds(plan))) +
                                     note(strFormat("micro-batch {} × accumulation {}",
                                                    formatCount(plan.integer("micro_batch")),
                                                    formatCount(plan.integer("accumulation")))));
  const Forecast::Range rate =
      Forecast::ofRate(plan.fields("estimates").number("tokens_per_second"));
  const int64_t ranks = plan.integer("devices");
  html +=
      card("Estimated tokens/s",
           tag("strong", rate.describe()) +
               note(ranks > 1 ? strFormat("on all {} ranks", formatCount(ranks)) : "on one rank"));
  return html;
}

static MemoryChart makeChart(Fields plan, const Space &space) {
  MemoryChart chart;
  chart.description = memoryName(plan, space) + " over the step";
  chart.budget = plan.ifInteger(space.budget);
  for (const Kind &kind : memoryKinds)
    chart.bands.push_back({kind.name, kind.key, plan.fields(space.byKind).integer(kind.key)});
  chart.scratch = chart.bands.back();
  chart.bands.pop_back();
  for (const Fields launch : plan.rows("timeline")) {
    chart.seconds = launch.number("seconds");
    chart.samples.push_back(
        {chart.seconds, launch.text("phase").str(), launch.integer(space.scratch)});
  }
  return chart;
}

/// Names every phase, because the chart has no room to label a short one.
static std::string describePhases(const MemoryChart &chart) {
  llvm::MapVector<llvm::StringRef, double> phases;
  for (size_t next = 1; next < chart.samples.size(); ++next)
    phases[chart.samples[next - 1].phase] +=
        chart.samples[next].seconds - chart.samples[next - 1].seconds;
  std::vector<std::string> parts;
  for (const auto &[phase, seconds] : phases)
    if (seconds > 0)
      parts.push_back(escapeHtml(phase) + " " + duration(seconds));
  return join(parts, " · ");
}

static std::string memoryOverTheStep(Fields plan) {
  std::string html;
  for (const Space &space : spaces(plan)) {
    const MemoryChart chart = makeChart(plan, space);
    if (chart.seconds <= 0)
      continue;
    const char *span =
        plan.integer("accumulation") > 1 ? "The last micro-batch and the update: " : "";
    html += card(chart.description,
                 chart.render() + (html.empty() ? note(span + describePhases(chart)) : ""),
                 offloads(plan) ? "short" : "");
  }
  return html;
}

static std::string memoryByKind(Fields plan) {
  const auto line = [&](const std::string &label, const auto &cell, const char *cellTag = "td") {
    std::vector<std::string> cells{label};
    for (const Space &space : spaces(plan))
      cells.push_back(cell(space));
    return row(cells, cellTag);
  };
  std::string rows;
  if (offloads(plan))
    rows += line("", [](const Space &space) { return space.name; }, "th");
  for (const Kind &kind : memoryKinds)
    rows +=
        line(tag("i", "", strFormat("swatch {}", kind.key)) + kind.name,
             [&](const Space &space) { return size(plan.fields(space.byKind).integer(kind.key)); });
  rows += line(tag("b", "total"),
               [&](const Space &space) { return tag("b", size(plan.integer(space.bytes))); });

  const int64_t live = plan.integer("live_bytes");
  std::string packing =
      strFormat("{}{} is live at once; packing adds {}.",
                offloads(plan) ? "On the device, at most " : "At most ", size(live),
                formatPercent(plan.integer(device.bytes) - live, live));
  if (const int64_t reserve = plan.integer("driver_reserve_bytes"))
    packing += strFormat(" The driver is allowed {} besides.", size(reserve));
  return card("Memory by kind", tag("table", rows) + note(packing));
}

static std::string timeByKind(Fields plan) {
  const Fields seconds = plan.fields("estimates").fields("seconds_by_kind");
  std::string rows;
  for (const Kind &kind : timeKinds)
    rows += timeBar(kind.name, seconds.number(kind.key), stepSeconds(plan));
  if (plan.integer("stages") > 1)
    rows += timeBar("waiting for other stages", seconds.number("idle"), stepSeconds(plan));
  return card("Time by kind " + tag("small", "estimated for " + estimatedFor(plan)),
              tag("table", rows, "bars") +
                  note("Exposed time is spent waiting, with no kernel to run."));
}

static std::string schedule(Fields plan) {
  ScheduleChart chart;
  for (const Fields task : plan.rows("schedule"))
    chart.bars.push_back(
        {task.integer("stage"), task.text("kind").str(), task.number("start"), task.number("end")});
  if (chart.bars.empty())
    return "";
  return card(
      "The pipeline's schedule " + tag("small", "one step, with the first stage at the top"),
      chart.render() +
          note(strFormat("Before the update, the stages are idle for {} of the time. The other "
                         "figures on this page are for the stage that needs most memory.",
                         formatPercent(plan.fields("estimates").number("idle_share"), 1))));
}

static std::string runnersUp(Fields plan) {
  const std::vector<Fields> others = plan.rows("runners_up");
  if (others.empty())
    return "";
  const bool withHost = offloads(plan) || std::ranges::any_of(others, [&](Fields other) {
                          return other.integer(host.bytes) > plan.integer(host.bytes);
                        });
  const auto line = [&](std::vector<std::string> cells, const char *cellTag = "td") {
    if (!withHost)
      cells.pop_back();
    return row(cells, cellTag);
  };
  const double chosen = stepSeconds(plan);
  std::string rows =
      line({"Layout", "Step", "Change", onCpu(plan) ? "Memory" : "Device", "Host"}, "th");
  rows += line({tag("b", "Chosen: ") + plan.html("layout"), tag("b", duration(chosen)), "",
                size(plan.integer(device.bytes)), size(plan.integer(host.bytes))});
  for (const Fields other : others) {
    const double seconds = other.number("step_seconds");
    const std::string change =
        (seconds < chosen ? "−" : "+") + formatPercent(std::abs(seconds - chosen), chosen);
    rows += line({other.html("layout"), duration(seconds), change,
                  size(other.integer(device.bytes)), size(other.integer(host.bytes))});
  }
  return card("Runners-up " + tag("small", "other layouts that the search tried"),
              tag("table", rows, "runners-up"));
}

static std::string choices(Fields plan) {
  const std::vector<std::string> notes = plan.htmlList("notes");
  return notes.empty() ? "" : card("What the compiler did", list(notes));
}

static std::string settings(Fields plan) {
  std::string rows;
  const auto setting = [&](const std::string &key, const std::string &value) {
    rows += row({tag("code", key), value});
  };
  const auto count = [&](const char *key) {
    return plan.ifInteger(key) ? formatCount(plan.integer(key)) : plan.html(key);
  };
  const std::vector<std::string> offload = plan.htmlList("offload");
  setting(keys::train::microBatch, count("micro_batch"));
  setting(keys::parallel::tensor, count("tensor"));
  for (const auto &[key, field] : {std::pair(keys::parallel::context, "context"),
                                   {keys::parallel::expert, "expert"},
                                   {keys::parallel::pipeline, "stages"},
                                   {keys::parallel::interleave, "interleave"}})
    if (plan.integer(field) > 1)
      setting(key, count(field));
  const auto flag = [&](const char *key) { return plan.flag(key) ? "true" : "false"; };
  if (plan.integer("stages") > 1)
    setting(keys::parallel::deferWeightGradients, flag("defer_weight_gradients"));
  setting(keys::parallel::zero, count("zero"));
  setting(keys::memory::lossChunk, count("loss_chunk"));
  setting(keys::memory::recompute, plan.html("recompute"));
  if (const int64_t bytes = plan.integer("recompute_bytes"))
    setting(keys::memory::recomputeBytes, size(bytes));
  if (plan.integer("recompute_layers"))
    setting(keys::memory::recomputeLayers, count("recompute_layers"));
  setting(keys::compiler::rematerialize, flag("rematerialize"));
  setting(keys::memory::offload, offload.empty() ? "none" : join(offload, ", "));
  setting(keys::memory::tileSize,
          plan.ifInteger("tile_size") ? size(plan.integer("tile_size")) : plan.html("tile_size"));
  return card("Settings", tag("table", rows, "settings"));
}

static std::string timeByKernel(Fields plan) {
  llvm::StringMap<double> seconds;
  for (const Fields kernel : plan.fields("estimates").rows("kernels"))
    seconds[kernel.text("category")] += kernel.number("seconds");
  std::string rows;
  for (const Kind &kind : kernelKinds)
    if (seconds.contains(kind.key))
      rows += timeBar(kind.name, seconds[kind.key], stepSeconds(plan));
  return card("Time by kernel " + tag("small", formatCount(plan.integer("launches")) + " launches"),
              tag("table", rows, "bars") +
                  note("Streams run side by side, so the shares may add up to over 100%."));
}

static std::string describeOps(const std::vector<std::string> &ops) {
  std::string html;
  for (const std::string &op : ops)
    html += tag("code", op, "op");
  return html;
}

static std::string fusions(Fields plan) {
  llvm::StringMap<Fields> costs;
  for (const Fields kernel : plan.fields("estimates").rows("kernels"))
    costs[kernel.text("name")] = kernel;
  const auto costOf = [&](Fields fusion) { return costs.lookup(fusion.text("kernel")); };
  std::vector<Fields> kernels = plan.rows("fusions");
  std::ranges::sort(kernels, {}, [&](Fields fusion) {
    return std::pair(-costOf(fusion).number("seconds"), fusion.text("kernel"));
  });

  std::string rows = row({"Ops", "Kernel", "Launches", "Traffic", "Time", "Share"}, "th");
  for (const Fields fusion : kernels) {
    const Fields cost = costOf(fusion);
    rows += row({describeOps(fusion.htmlList("ops")), tag("small", fusion.html("kernel")),
                 formatCount(cost.integer("launches")), size(std::llround(cost.number("bytes"))),
                 duration(cost.number("seconds")),
                 tag("small", formatPercent(cost.number("seconds"), stepSeconds(plan)))});
  }
  return card("Fusions " + tag("small", "what each generated kernel computes, and costs in a step"),
              tag("table", rows, "fusions"));
}

std::string renderPlanPage(std::string_view json, const std::string &title) {
  const nlohmann::json object = nlohmann::json::parse(json);
  const Fields plan(&object);
  const llvm::StringMap<std::string> parts{{"title", escapeHtml(title)},
                                           {"header", header(plan, escapeHtml(title))},
                                           {"shortfall", shortfall(plan)},
                                           {"tiles", tiles(plan)},
                                           {"memory_over_the_step", memoryOverTheStep(plan)},
                                           {"memory_by_kind", memoryByKind(plan)},
                                           {"time_by_kind", timeByKind(plan)},
                                           {"schedule", schedule(plan)},
                                           {"runners_up", runnersUp(plan)},
                                           {"choices", choices(plan)},
                                           {"settings", settings(plan)},
                                           {"time_by_kernel", timeByKernel(plan)},
                                           {"fusions", fusions(plan)}};
  std::string page;
  for (const llvm::StringRef piece : llvm::split(embedded::planPage, "<?")) {
    const auto [name, rest] = piece.split("?>");
    page += page.empty() ? piece.str() : parts.at(name) + rest.str();
  }
  return page;
}

} // namespace gptc
