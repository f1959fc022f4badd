// Runs the `logits` entry once for each token.
#include "runtime/app/Generator.h"

#include <algorithm>

namespace gptc {

Generator::Generator(Executor &executor)
    : executor(executor), inputs(bindInputs(executor.manifest(), states::promptPrefix)),
      position(executor.state(states::position)), nextLogits(executor.state(states::nextLogits)),
      sample(executor.manifest().sequence), logits(storedBytes(nextLogits) / sizeof(float)) {
  executor.prepare(Entry::Logits);
}

std::span<float> Generator::logitsAfter(std::span<const int32_t> context) {
  context = context.last(std::min(std::ssize(context), sample.sequence()));
  std::ranges::copy(context, sample.tokens.begin());
  for (const auto &[input, state] : inputs)
    executor.upload(*state, input->of(sample).data());
  const auto last = static_cast<int32_t>(context.size() - 1);
  executor.upload(position, &last);
  executor.run(Entry::Logits);
  executor.download(nextLogits, logits.data());
  return logits;
}

} // namespace gptc
