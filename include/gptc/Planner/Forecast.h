// What a plan promises for a whole run. Every time in it is an estimate.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

struct Forecast {
  explicit Forecast(const Plan &plan);

  struct Range {
    double low, high;

    /// "0.25 to 0.4", "360,000 to 570,000".
    std::string describe() const;
  };
  /// The range in which the real rate or time is expected to fall, given the cost model's value.
  /// The bounds have two significant digits.
  static Range ofRate(double rate);
  static Range ofTime(double time);

  double tokensPerSecond;
  /// Defined like the training metrics of the same names. Set only for a GPU.
  std::optional<double> mfu, mfuFullAttention;
  /// Unknown if the run's length is in epochs, or is not stated.
  std::optional<int64_t> steps;
  std::optional<double> runSeconds, gpuHours;
  int64_t checkpointBytes = 0;
};

/// The fraction by which a deterministic step is slower than a step with atomic sums, in this plan.
double determinismCost(const Plan &plan);

/// A checkpoint holds the weights and the optimizer's slots, in fp32. One that refers to its base
/// leaves the frozen weights out.
bool isInCheckpoints(const StateInfo &state, const Config &config);

} // namespace gptc
