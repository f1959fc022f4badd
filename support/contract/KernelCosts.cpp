// Adds launches up by kernel, and prints them.
#include "support/contract/KernelCosts.h"

#include "support/base/Format.h"

#include <algorithm>
#include <cmath>

namespace gptc {

static void addTo(KernelCost &sum, const KernelCost &part) {
  sum.launches += part.launches;
  sum.flops += part.flops;
  sum.bytes += part.bytes;
  sum.floorSeconds += part.floorSeconds;
  sum.seconds += part.seconds;
}

void KernelCosts::add(const std::string &name, const std::string &category, Arithmetic arithmetic,
                      const Work &work, int64_t launches, double seconds) {
  const double flops = static_cast<double>(work.flops) * static_cast<double>(launches);
  const double bytes = static_cast<double>(work.bytes) * static_cast<double>(launches);
  const double rate = limits.flops(arithmetic);
  // These categories overlap with the device's kernels and are not bound by its peak rates, so
  // their floor is 0.
  const bool beside = category == "collective" || category == "transfer" || category == "host";
  const double floor = beside ? 0
                       : rate > 0 && limits.bandwidth > 0
                           ? std::max(flops / rate, bytes / limits.bandwidth)
                           : NAN;
  addTo(costs.try_emplace(name, KernelCost{name, category}).first->second,
        {{}, {}, launches, flops, bytes, floor, seconds});
}

std::vector<KernelCost> KernelCosts::kernels() const {
  std::vector<KernelCost> sorted;
  sorted.reserve(costs.size());
  for (const auto &[name, cost] : costs)
    sorted.push_back(cost);
  std::ranges::sort(sorted, std::greater(), [](const KernelCost &cost) {
    return std::tuple(cost.seconds, std::isnan(cost.floorSeconds) ? 0 : cost.floorSeconds,
                      cost.flops, cost.name);
  });
  return sorted;
}

KernelCost KernelCosts::total() const {
  KernelCost sum{"total", ""};
  for (const auto &[name, cost] : costs)
    addTo(sum, cost);
  return sum;
}

double KernelCosts::memoryBoundShare() const {
  double seconds = 0;
  for (const auto &[name, cost] : costs)
    if (!cost.category.ends_with("matmul") && cost.category != "attention" &&
        cost.category != "gated_delta_rule")
      seconds += cost.floorSeconds;
  return seconds / total().floorSeconds;
}

std::string KernelCosts::table() const {
  std::vector<KernelCost> rows = kernels();
  const KernelCost sum = rows.emplace_back(total());
  const bool timed = sum.seconds > 0;
  const auto cell = [](const auto &value) { return strFormat(" {:>11}", value); };
  const auto number = [&](double value, int digits, const char *unit = "") {
    return cell(std::isfinite(value) ? strFormat("{:.{}f}{}", value, digits, unit) : "-");
  };

  std::string text = cell("launches") + cell("GFLOP") + cell("MB") + cell("floor ms") +
                     (timed ? cell("time ms") + cell("floor/time") : "") + cell("share") +
                     "  kernel\n";
  for (const KernelCost &row : rows) {
    text += cell(formatCount(row.launches)) + number(row.flops / 1e9, 3) +
            number(row.bytes / 1e6, 2) + number(row.floorSeconds * 1e3, 3);
    if (timed)
      text += number(row.seconds * 1e3, 3) + number(100 * row.floorSeconds / row.seconds, 0, "%");
    const double share = timed ? row.seconds / sum.seconds : row.floorSeconds / sum.floorSeconds;
    text += strFormat("{}  {}\n", number(100 * share, 1, "%"), row.name);
  }
  return text;
}

} // namespace gptc
