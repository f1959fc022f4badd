#include "support/contract/BatchInputs.h"

#include <algorithm>
#include <cassert>

namespace gptc {

std::span<const BatchInput> batchInputs() {
  static constexpr BatchInput inputs[] = {{"tokens", 0, &Sample::tokens},
                                          {"targets", Sample::noTarget, &Sample::targets},
                                          {"document_starts", 0, &Sample::documentStarts}};
  return inputs;
}

const BatchInput *findBatchInput(std::string_view name) {
  const std::span<const BatchInput> inputs = batchInputs();
  const auto found = std::ranges::find(inputs, name, &BatchInput::name);
  return found == inputs.end() ? nullptr : &*found;
}

std::vector<BoundInput> bindInputs(const Manifest &manifest, std::string_view prefix) {
  std::vector<BoundInput> bound;
  for (const StateInfo &state : manifest.state)
    if (state.name.starts_with(prefix)) {
      bound.push_back({findBatchInput(state.name.substr(prefix.size())), &state});
      assert(bound.back().input && "the front end refuses unknown inputs");
    }
  return bound;
}

} // namespace gptc
