// Writes metrics.jsonl.
#pragma once

#include "runtime/train/Trainer.h"
#include "support/Files.h"

namespace gptc {

/// Each record is one `write`, so a reader that follows the file sees whole lines. Allocates
/// nothing once constructed.
class Metrics {
public:
  Metrics(const std::filesystem::path &path, const Executor &executor);

  void recordStep(const StepResult &result);
  void recordEvaluation(int64_t step, std::optional<double> loss);

private:
  OutputFile file;
  const Executor &executor;
  double peakFlops;
};

} // namespace gptc
