// The host's side of each optimizer: the values of the scalars that its formula names. The formulas
// are in lib/Transforms/Optimizer/Optimizers.cpp.
#pragma once

#include "support/config/Config.h"

#include <functional>

namespace gptc {

struct OptimizerScalars {
  /// Makes the scalars of the optimizer that `optimizer.kind` names.
  explicit OptimizerScalars(const Config &config);

  std::string description; ///< For the banner.
  std::vector<std::pair<const char *, double>> constant;
  /// The scalars that change with each update, as functions of the update's number, from 1.
  std::vector<std::pair<const char *, std::function<double(int64_t)>>> perUpdate;
};

} // namespace gptc
