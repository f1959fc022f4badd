#include "Appraiser.h"

#include "support/contract/CudaOverheads.h"

#include <cmath>

namespace gptc {

/// Deep enough for prefetching and buckets to have reached their stride.
static constexpr int64_t shallow = 4, deeper = 6;

Appraisal Appraiser::extrapolate(const Strategy &strategy) const {
  const int64_t layers = lowering.layers();
  const auto at = [&](int64_t depth) {
    Strategy scaled = strategy;
    scaled.recomputeBytes = strategy.recomputeBytes / layers * depth;
    return lowering.lower(scaled, depth).appraisal();
  };
  const Appraisal low = at(shallow), high = at(deeper);
  const auto extend = [&](auto Appraisal::*member) {
    const auto growth = std::max(high.*member, low.*member) - low.*member;
    return high.*member + growth / (deeper - shallow) * (layers - deeper);
  };
  return {strategy, extend(&Appraisal::deviceBytes), extend(&Appraisal::hostBytes),
          extend(&Appraisal::seconds)};
}

Appraisal Appraiser::appraise(const Strategy &strategy) {
  if (!exact.contains(strategy) && lowering.layers() <= shallow + deeper)
    exact[strategy] = lowering.lower(strategy, std::max<int64_t>(1, lowering.layers())).appraisal();
  if (exact.contains(strategy))
    return exact[strategy];
  if (!extrapolated.contains(strategy))
    extrapolated[strategy] = extrapolate(strategy);
  Appraisal appraisal = extrapolated[strategy];
  appraisal.deviceBytes += deviceError;
  appraisal.hostBytes += strategy.offload.any() ? hostError : 0;
  return appraisal;
}

Lowered Appraiser::compile(const Strategy &strategy) {
  Lowered lowered = lowering.lower(strategy);
  const Appraisal actual = exact[strategy] = lowered.appraisal();
  if (const auto guess = extrapolated.find(strategy);
      guess != extrapolated.end() && !fits(actual)) {
    deviceError = std::max(deviceError, actual.deviceBytes - guess->second.deviceBytes);
    hostError = std::max(hostError, actual.hostBytes - guess->second.hostBytes);
  }
  return lowered;
}

Appraisal Appraiser::appraiseState(const Strategy &strategy) const {
  const Mesh mesh = lowering.target.withTensor(strategy.tensor).mesh;
  const bool half = lowering.target.precision != ElementType::F32;
  const bool trains = lowering.config[keys::compiler::backward];
  const Offloads offload = strategy.offload;
  Appraisal appraisal{strategy, 0,
                      lowering.target.backend() == Backend::Cuda ? cudaUploadBytes : 0};
  const double all = lowering.workload.parameters;
  const double trained = all - lowering.workload.frozenParameters;
  const auto add = [&](double bytes, int shardedFrom, bool host) {
    constexpr double most = 0x1p59;
    bytes /= mesh.tensor;
    (host ? appraisal.hostBytes : appraisal.deviceBytes) +=
        std::llround(std::min(most, strategy.zero >= shardedFrom ? bytes / mesh.data : bytes));
  };
  add((half ? 2 : 4) * all, 3, offload.parameters);
  add(half ? 4 * trained : 0, 1, trains ? offload.optimizer : offload.parameters);
  add(trains ? 4 * trained : 0, 2, offload.optimizer && strategy.zero >= 2);
  add(trains ? 8 * trained : 0, 1, offload.optimizer);
  return appraisal;
}

int64_t Appraiser::deviceExcess(const Appraisal &appraisal) const {
  return appraisal.deviceBytes -
         lowering.target.withTensor(appraisal.strategy.tensor).budget.value_or(INT64_MAX);
}

int64_t Appraiser::hostExcess(const Appraisal &appraisal) const {
  return appraisal.hostBytes - lowering.target.hostBudget.value_or(INT64_MAX);
}

} // namespace gptc
