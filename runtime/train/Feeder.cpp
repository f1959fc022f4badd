#include "runtime/train/Feeder.h"

#include <algorithm>

namespace gptc {

static std::optional<int32_t> ignoredToken(const Config &config) {
  if (!config.has("data.ignore_token"))
    return std::nullopt;
  return static_cast<int32_t>(config.integer("data.ignore_token"));
}

Feeder::Feeder(Executor &executor, const Config &config)
    : microBatch(executor.manifest().microBatch), stride(microBatch * executor.mesh().data),
      ownStart(microBatch * executor.mesh().index(Axis::Data, executor.job().rank())),
      executor(executor), tokens(executor.state(states::tokens)),
      targets(executor.state(states::targets)),
      batch(microBatch, executor.manifest().sequence, ignoredToken(config)) {}

void Feeder::read(const SampleStream &stream, int64_t first, int64_t end) {
  batch.fill(stream, first + ownStart, std::clamp<int64_t>(end - first - ownStart, 0, microBatch));
}

void Feeder::upload() {
  executor.upload(tokens, batch.tokens().data());
  executor.upload(targets, batch.targets().data());
}

} // namespace gptc
