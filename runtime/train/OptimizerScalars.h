// The host's side of each optimizer: the values of the scalars that its formula names. The formulas
// are in lib/Transforms/Optimizer/Optimizers.cpp.
#pragma once

#include "support/config/Config.h"

#include <functional>

namespace gptc {

struct OptimizerScalars {
  /// For `optimizer.kind`.
  explicit OptimizerScalars(const Config &config);

  std::string description; ///< For the banner.
  std::vector<std::pair<const char *, double>> constant;
  /// Each is a function of the update's number, from 1.
  std::vector<std::pair<const char *, std::function<double(int64_t)>>> perUpdate;
};

} // namespace gptc
