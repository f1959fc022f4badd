#include "runtime/train/BatchInputs.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>

namespace gptc {

static void fillTokens(const Sample &sample, std::span<int32_t> row) {
  std::ranges::copy(sample.window.first(row.size()), row.begin());
}

static void fillTargets(const Sample &sample, std::span<int32_t> row) {
  std::ranges::copy(sample.window.subspan(1), row.begin());
  if (sample.ignoredToken)
    std::ranges::replace(row, *sample.ignoredToken, -1);
}

const BatchInput &findBatchInput(std::string_view name) {
  static constexpr BatchInput inputs[] = {{"tokens", 0, fillTokens}, {"targets", -1, fillTargets}};
  std::vector<std::string> known;
  for (const BatchInput &input : inputs) {
    if (name == input.name)
      return input;
    known.emplace_back(input.name);
  }
  throw InputError(
      strFormat("the model's graph takes the batch input '{}', which gptc cannot supply; it has {}",
                name, join(known, ", ")));
}

std::vector<BoundInput> bindInputs(const Manifest &manifest, std::string_view prefix) {
  std::vector<BoundInput> bound;
  for (const StateInfo &state : manifest.state)
    if (state.name.starts_with(prefix))
      bound.push_back({&findBatchInput(state.name.substr(prefix.size())), &state});
  return bound;
}

} // namespace gptc
