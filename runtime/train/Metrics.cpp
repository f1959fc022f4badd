// Formats records in reused buffers, with the shortest digits that read back exactly.
#include "runtime/train/Metrics.h"

#include "support/base/Format.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace gptc {

namespace fs = std::filesystem;

static constexpr std::string_view recordStart = "{\"step\": ";
static constexpr const char *validationField = "val_loss", *testField = "test_loss";

static constexpr size_t longestNumber = 32;

class Metrics::Record {
public:
  Record(int64_t step, std::string &text, std::vector<Scalar> &scalars)
      : step(step), text(text), scalars(scalars) {
    scalars.clear();
    text = recordStart;
    append(step);
  }

  template <typename Number>
  void add(std::string_view name, Number value) {
    scalars.push_back({name, static_cast<double>(value)});
    begin(name);
    append(value);
  }

  /// For a metric with several elements, TensorBoard gets only the minimum and the maximum.
  void add(const GraphMetric &metric) {
    if (metric.info.elements == 0)
      return add(metric.info.name, metric.means.front());
    begin(metric.info.name);
    const char *separator = "[";
    for (const double mean : metric.means) {
      text += std::exchange(separator, ", ");
      append(mean);
    }
    text += ']';
    add(metric.minName, metric.min);
    add(metric.maxName, metric.max);
  }

  /// TensorBoard's events have a time of their own.
  std::string_view finish() {
    begin("timestamp");
    append(std::round(secondsSinceEpoch() * 1000) / 1000);
    return text += "}\n";
  }

  const int64_t step;

private:
  void begin(std::string_view name) { text.append(", \"").append(name).append("\": "); }

  template <typename Number>
  void append(Number value) {
    char digits[longestNumber];
    if constexpr (std::is_same_v<Number, bool>)
      text += value ? "true" : "false";
    else if (std::isfinite(value))
      text.append(digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
    else
      text += "null";
  }

  std::string &text;
  std::vector<Scalar> &scalars;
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
    const auto has = [&](const char *field) {
      return recorded == step && line.find(strFormat(R"("{}")", field)) != std::string_view::npos;
    };
    found.validated |= has(validationField);
    found.tested |= has(testField);
  }
  return found;
}

static MetricsSoFar readKept(const fs::path &file, std::optional<int64_t> step) {
  return step && isPresent(file) ? MetricsSoFar::read(MappedFile(file).bytes(), *step)
                                 : MetricsSoFar();
}

Metrics::Metrics(const fs::path &run, std::optional<int64_t> resumedStep, const Executor &executor,
                 const Config &config)
    : before(readKept(run / runFiles::metrics, resumedStep)),
      file(run / runFiles::metrics, before.bytes), events(run, resumedStep.value_or(-1) + 1),
      executor(executor) {
  size_t fields = std::size(standardFields), elements = 0;
  for (const MetricInfo &metric : executor.manifest().metrics) {
    fields += 3;
    elements += metric.elements;
  }
  scalars.reserve(fields);
  text.reserve(fields * 2 * longestPlainName + elements * longestNumber);

  // Each line is indented, so that no text in the configuration is taken for Markdown.
  std::string block = "    ";
  for (const char each : config.toJson())
    block.append(1, each).append(each == '\n' ? 4 : 0, ' ');
  events.writeText(resumedStep.value_or(-1) + 1, "configuration", block);
  if (config.has(keys::log::wandb))
    tracker.emplace(config, run, before.bytes);
}

void Metrics::recordStep(const StepResult &result) {
  const double perDevice = result.tokensPerSecond / executor.mesh().devices();
  // As other trainers do, count FP8 against the 16-bit peak, at which the rest of the step runs.
  const double peakFlops =
      executor.device().peakFlops(std::min(executor.arithmetic(), Arithmetic::Half));
  const auto utilization = [&](int64_t flopsPerToken) {
    return peakFlops > 0 ? static_cast<double>(flopsPerToken) * perDevice / peakFlops : NAN;
  };
  Record record(result.step, text, scalars);
  record.add("epoch", result.epoch);
  record.add("loss", result.loss);
  for (const GraphMetric &metric : result.reported)
    record.add(metric);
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
  record.add("checkpoint_wait_seconds", result.checkpointWaitSeconds);
  record.add("tokens_per_second", result.tokensPerSecond);
  record.add("tokens_per_second_per_device", perDevice);
  record.add("mfu", utilization(executor.manifest().flopsPerToken));
  record.add("mfu_full_attention", utilization(executor.manifest().flopsPerTokenFullAttention));
  record.add("device_bytes_used", executor.device().usedBytes());
  write(record);
}

void Metrics::recordEvaluation(int64_t step, Trainer::Split split, double loss) {
  Record record(step, text, scalars);
  record.add(split == Trainer::Split::Test ? testField : validationField, loss);
  write(record);
}

void Metrics::write(Record &record) {
  events.write(record.step, scalars);
  file.write(record.finish());
}

void Metrics::finish() {
  sync();
  if (tracker)
    tracker->noteSuccess();
}

void Metrics::sync() {
  events.sync();
  file.sync();
}

} // namespace gptc
