#include "support/contract/BatchInputs.h"

#include <algorithm>
#include <cassert>

namespace gptc {

void Sample::padFrom(int64_t first, bool masksDocuments) {
  // Each token of padding is a document of its own, which costs attention the least.
  for (auto i = static_cast<int32_t>(first); i < sequence(); ++i) {
    tokens[i] = 0;
    targets[i] = noTarget;
    documentStarts[i] = masksDocuments ? i : 0;
    answers[i] = noAnswer;
  }
}

std::span<const BatchInput> batchInputs() {
  static constexpr BatchInput inputs[] = {{"tokens", 0, &Sample::tokens},
                                          {"targets", Sample::noTarget, &Sample::targets},
                                          {"document_starts", 0, &Sample::documentStarts},
                                          {answersInput, Sample::noAnswer, &Sample::answers, true},
                                          {referencesInput, 0, &Sample::references, true}};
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
