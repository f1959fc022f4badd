// Formats records on the stack, with the shortest digits that read back exactly.
#include "runtime/train/Metrics.h"

#include <algorithm>
#include <cassert>
#include <charconv>
#include <cmath>

namespace gptc {

namespace {

class Record {
public:
  template <typename Number>
  void add(std::string_view name, Number value) {
    append(end == text ? "{\"" : ", \"");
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

private:
  void append(std::string_view part) {
    assert(std::ssize(part) <= std::end(text) - end);
    end = std::ranges::copy(part, end).out;
  }

  char text[1024];
  char *end = text;
};

} // namespace

Metrics::Metrics(const std::filesystem::path &path, const Executor &executor)
    : file(path), executor(executor),
      peakFlops(executor.device().limits().flops(executor.arithmetic())) {}

void Metrics::recordStep(const StepResult &result) {
  const double perDevice = result.tokensPerSecond / executor.mesh().devices();
  const auto utilization = [&](int64_t flopsPerToken) {
    return peakFlops > 0 ? static_cast<double>(flopsPerToken) * perDevice / peakFlops : NAN;
  };
  Record record;
  record.add("step", result.step);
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
  file.write(record.finish());
}

void Metrics::recordEvaluation(int64_t step, std::optional<double> loss) {
  Record record;
  record.add("step", step);
  record.add("val_loss", loss.value_or(NAN));
  file.write(record.finish());
}

} // namespace gptc
