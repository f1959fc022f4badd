#include "runtime/train/GraphMetrics.h"

#include <algorithm>
#include <cmath>

namespace gptc {

GraphMetrics::GraphMetrics(Executor &executor) : executor(executor) {
  for (const MetricInfo &info : executor.manifest().metrics) {
    metrics.push_back({info, std::vector<double>(std::max<int64_t>(info.elements, 1))});
    const StateInfo *state = states.emplace_back(&executor.state(info.stateName()));
    sums.resize(std::max(sums.size(), storedBytes(*state) / sizeof(float)));
  }
}

std::span<const GraphMetric> GraphMetrics::read(int64_t tokens, int64_t divisor) {
  for (size_t index = 0; index < metrics.size(); ++index) {
    GraphMetric &metric = metrics[index];
    executor.download(*states[index], sums.data());
    const int64_t layers = states[index]->shape[0], stride = states[index]->shape[1];
    const auto count = static_cast<double>(metric.info.perTarget ? divisor : tokens);
    std::ranges::fill(metric.means, 0);
    metric.min = INFINITY;
    metric.max = -INFINITY;
    for (int64_t layer = 0; layer < layers; ++layer) {
      for (size_t element = 0; element < metric.means.size(); ++element) {
        const double value = sums[layer * stride + element] / count;
        metric.means[element] += value / static_cast<double>(layers);
        metric.min = std::min(metric.min, value);
        metric.max = std::max(metric.max, value);
      }
    }
  }
  return metrics;
}

} // namespace gptc
