// Writes the metrics to metrics.jsonl, which a tracker may follow, and to a TensorBoard event file.
#pragma once

#include "runtime/train/EventFile.h"
#include "runtime/train/Tracker.h"
#include "runtime/train/Trainer.h"

namespace gptc {

/// What a metrics file holds up to and including one step.
struct MetricsSoFar {
  int64_t bytes = 0;
  bool validated = false, tested = false; ///< Whether the file has that step's evaluations.

  /// Scans the complete records up to `step`, and stops at the first truncated record.
  static MetricsSoFar read(std::string_view text, int64_t step);
};

/// Each record is one `write`, so a reader that follows the file sees whole lines. Allocates
/// nothing once constructed.
class Metrics {
public:
  /// Drops the records after `resumedStep`, or all records if the run is not resumed.
  Metrics(const std::filesystem::path &run, std::optional<int64_t> resumedStep,
          const Executor &executor, const Config &config);

  const MetricsSoFar &kept() const { return before; }

  void recordStep(const StepResult &result);
  void recordEvaluation(int64_t step, Trainer::Split split, double loss);
  /// Flushes the records to disk. Call it before saving a checkpoint, or a power cut could keep the
  /// checkpoint but lose the records of its steps.
  void sync();
  /// Says that the job has ended as it should, whether it finished or was stopped.
  void finish();

private:
  class Record;
  void write(Record &record);

  MetricsSoFar before;
  OutputFile file;
  EventFile events;
  std::optional<Tracker> tracker;
  const Executor &executor;
  std::string text;
  std::vector<Scalar> scalars;
};

} // namespace gptc
