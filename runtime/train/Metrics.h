// Writes metrics.jsonl, and the same for TensorBoard.
#pragma once

#include "runtime/train/EventFile.h"
#include "runtime/train/Trainer.h"

namespace gptc {

/// What a metrics file holds up to and including one step.
struct MetricsSoFar {
  int64_t bytes = 0;
  bool validated = false, tested = false; ///< Whether that step's evaluations are among them.

  /// Takes the whole records, and nothing after one that was cut short.
  static MetricsSoFar read(std::string_view text, int64_t step);
};

/// Each record is one `write`, so a reader that follows the file sees whole lines. Allocates
/// nothing once constructed.
class Metrics {
public:
  /// Drops any records after `resumedStep`; all, if the run is not resumed.
  Metrics(const std::filesystem::path &run, std::optional<int64_t> resumedStep,
          const Executor &executor);

  const MetricsSoFar &kept() const { return before; }

  void recordStep(const StepResult &result);
  void recordEvaluation(int64_t step, Trainer::Split split, double loss);
  /// Must precede a checkpoint, which would otherwise outlive its steps' records in a power cut.
  void sync();

private:
  class Record;
  void write(Record &record);

  MetricsSoFar before;
  OutputFile file;
  EventFile events;
  const Executor &executor;
  double peakFlops;
  std::string text;
  std::vector<Scalar> scalars;
};

} // namespace gptc
