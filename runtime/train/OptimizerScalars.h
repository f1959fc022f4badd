// The host's side of the optimizer: the values of the inputs that its formula names.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"

#include <functional>

namespace gptc {

class OptimizerScalars {
public:
  OptimizerScalars(Executor &executor, const Config &config);

  /// Writes the inputs that never change.
  void writeConstants() const;
  /// Writes the others, for the update with this number, from 1. Allocates nothing.
  void writeFor(int64_t update, double rate) const;

  /// The banner's lines.
  static std::vector<std::string> describe(const Config &config);

private:
  using Formula = std::function<double(int64_t update, double rate)>;

  Executor &executor;
  std::vector<std::pair<const StateInfo *, double>> constants;
  std::vector<std::pair<const StateInfo *, Formula>> changing;
};

} // namespace gptc
