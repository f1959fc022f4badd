// What each kernel costs in a step, for `gptc plan` and `--profile`.
#pragma once

#include "support/contract/Floor.h"

#include <map>
#include <string>
#include <vector>

namespace gptc {

struct KernelCost {
  std::string name, category;
  int64_t launches = 0;
  double flops = 0, bytes = 0;
  double floorSeconds = 0; ///< NaN if the device's limits are unknown.
  double seconds = 0;      ///< As measured; 0 in a plan.
};

class KernelCosts {
public:
  explicit KernelCosts(const Limits &limits) : limits(limits) {}

  /// Records launches of a kernel. A launch's floor (its roofline time) is the longer of its
  /// compute time and its memory time, since the two can overlap.
  void add(const std::string &name, const std::string &category, Arithmetic arithmetic,
           const Work &work, int64_t launches, double seconds = 0);

  /// All kernels, costliest first.
  std::vector<KernelCost> kernels() const;
  KernelCost total() const;
  /// The fraction of the total floor that is spent outside matmuls and attention.
  double memoryBoundShare() const;

  /// A line for each kernel, and the total. Times are shown if there are any.
  std::string table() const;

private:
  Limits limits;
  std::map<std::string, KernelCost> costs;
};

} // namespace gptc
