// Reads what the model's graph reports for a step, such as `aux_loss`.
#pragma once

#include "runtime/train/Executor.h"

namespace gptc {

struct GraphMetric {
  const MetricInfo &info;
  std::vector<double> means; ///< Each element's mean over the layers.
  double min = 0, max = 0;   ///< Over all elements of all layers.
  std::string minName = info.name + "_min", maxName = info.name + "_max";
};

class GraphMetrics {
public:
  explicit GraphMetrics(Executor &executor);

  /// Call after `Entry::Last`. Allocates nothing; the result is valid until the next call.
  std::span<const GraphMetric> read(int64_t tokens, int64_t divisor);

private:
  Executor &executor;
  std::vector<GraphMetric> metrics;
  std::vector<const StateInfo *> states;
  std::vector<float> sums;
};

} // namespace gptc
