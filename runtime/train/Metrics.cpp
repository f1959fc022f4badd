// Formats records on the stack, with the shortest digits that read back exactly.
#include "runtime/train/Metrics.h"

#include "support/RunFolder.h"

#include <algorithm>
#include <cassert>
#include <charconv>
#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

static constexpr std::string_view recordStart = "{\"step\": ";
static constexpr const char *validationField = "val_loss", *testField = "test_loss";

class Metrics::Record {
public:
  explicit Record(int64_t step) : step(step) {
    append(recordStart);
    end = std::to_chars(end, std::end(text), step).ptr;
  }

  template <typename Number>
  void add(std::string_view name, Number value) {
    assert(fields < std::size(values));
    values[fields++] = {name, static_cast<double>(value)};
    append(", \"");
    append(name);
    append("\": ");
    if constexpr (std::is_same_v<Number, bool>)
      append(value ? "true" : "false");
    else if (std::isfinite(value))
      end = std::to_chars(end, std::end(text), value).ptr;
    else
      append("null");
  }

  std::string_view finish() {
    append("}\n");
    return {text, end};
  }
  std::span<const Scalar> scalars() const { return {values, fields}; }

  const int64_t step;

private:
  void append(std::string_view part) {
    assert(std::ssize(part) <= std::end(text) - end);
    end = std::ranges::copy(part, end).out;
  }

  char text[1024];
  char *end = text;
  Scalar values[24];
  size_t fields = 0;
};

MetricsSoFar MetricsSoFar::read(std::string_view text, int64_t step) {
  MetricsSoFar found;
  for (size_t end = 0; (end = text.find('\n', found.bytes)) != std::string_view::npos;) {
    const std::string_view line = text.substr(found.bytes, end - found.bytes);
    int64_t recorded = -1;
    if (line.starts_with(recordStart))
      std::from_chars(line.data() + recordStart.size(), line.data() + line.size(), recorded);
    // After a power cut, a file may end in zeros.
    if (recorded > step || line.find('\0') != std::string_view::npos)
      break;
    found.bytes = static_cast<int64_t>(end + 1);
    found.validated |= recorded == step && line.find(validationField) != std::string_view::npos;
    found.tested |= recorded == step && line.find(testField) != std::string_view::npos;
  }
  return found;
}

static MetricsSoFar readKept(const fs::path &file, std::optional<int64_t> step) {
  return step && isPresent(file) ? MetricsSoFar::read(MappedFile(file).bytes(), *step)
                                 : MetricsSoFar();
}

Metrics::Metrics(const fs::path &run, std::optional<int64_t> resumedStep, const Executor &executor)
    : before(readKept(run / runFiles::metrics, resumedStep)),
      file(run / runFiles::metrics, before.bytes), events(run, resumedStep.value_or(-1) + 1),
      executor(executor), peakFlops(executor.device().limits().flops(executor.arithmetic())) {}

void Metrics::recordStep(const StepResult &result) {
  const double perDevice = result.tokensPerSecond / executor.mesh().devices();
  const auto utilization = [&](int64_t flopsPerToken) {
    return peakFlops > 0 ? static_cast<double>(flopsPerToken) * perDevice / peakFlops : NAN;
  };
  Record record(result.step);
  record.add("epoch", result.epoch);
  record.add("loss", result.loss);
  record.add("grad_norm", result.gradNorm);
  record.add("lr", result.learningRate);
  if (result.lossScale) {
    record.add("loss_scale", *result.lossScale);
    record.add("skipped", result.skipped);
  }
  record.add("tokens", result.tokens);
  record.add("targets", result.targets);
  record.add("step_seconds", result.seconds);
  record.add("data_wait_seconds", result.dataWaitSeconds);
  record.add("communication_wait_seconds", result.communicationWaitSeconds);
  record.add("tokens_per_second", result.tokensPerSecond);
  record.add("tokens_per_second_per_device", perDevice);
  record.add("mfu", utilization(executor.manifest().flopsPerToken));
  record.add("mfu_full_attention", utilization(executor.manifest().flopsPerTokenFullAttention));
  record.add("device_bytes_used", executor.device().usedBytes());
  write(record);
}

void Metrics::recordEvaluation(int64_t step, Trainer::Split split, double loss) {
  Record record(step);
  record.add(split == Trainer::Split::Test ? testField : validationField, loss);
  write(record);
}

void Metrics::write(Record &record) {
  events.write(record.step, record.scalars());
  file.write(record.finish());
}

void Metrics::sync() {
  events.sync();
  file.sync();
}

} // namespace gptc
