#include "runtime/app/Sample.h"

#include "runtime/app/Generator.h"
#include "runtime/train/Weights.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Random.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gptc {

int32_t drawToken(std::span<const float> logits, double temperature, double uniformDraw) {
  const auto best = std::ranges::max_element(logits);
  if (temperature > 0) {
    const auto weight = [&](double logit) { return std::exp((logit - *best) / temperature); };
    double remaining = 0;
    for (const float logit : logits)
      remaining += weight(logit);
    remaining *= uniformDraw;
    for (size_t token = 0; token < logits.size(); ++token) {
      remaining -= weight(logits[token]);
      if (remaining < 0)
        return static_cast<int32_t>(token);
    }
  }
  return static_cast<int32_t>(best - logits.begin());
}

void keepLargest(std::span<float> logits, int64_t k) {
  if (k == 0 || k >= std::ssize(logits))
    return;
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::nth_element(ids, ids.begin() + k, {},
                           [&](int32_t id) { return std::pair(-logits[id], id); });
  for (const int32_t id : std::span(ids).subspan(k))
    logits[id] = -INFINITY;
}

void sample(Executor &executor, const Config &config, const SampleRequest &request,
            std::FILE *output) {
  const SavedModel model = request.model.find();
  const std::optional<Tokenizer> tokenizer = request.model.tokenizerFor(model);
  const int64_t vocabulary = config[keys::model::vocabSize];
  // Never draw the vocabulary's alignment padding, or ids that the tokenizer lacks.
  const int64_t choices = std::min(vocabulary, tokenizer ? tokenizer->size() : vocabulary);
  std::vector<int32_t> context = request.encodePrompt(tokenizer, vocabulary);

  const uint64_t seed = request.seed.value_or(config[keys::train::seed]);
  Generator generator(executor);
  loadSavedModel(executor, model);

  const auto print = [output](const std::string &text) {
    std::fwrite(text.data(), 1, text.size(), output);
    std::fflush(output);
  };
  print(request.prompt);
  for (int64_t i = 0; i < request.tokens; ++i) {
    const std::span<float> candidates = generator.logitsAfter(context).first(choices);
    if (!std::ranges::all_of(candidates, [](float logit) { return std::isfinite(logit); }))
      throw RunError("the model's logits are not finite");

    keepLargest(candidates, request.topK);
    const double draw = static_cast<double>(mix64(mix64(seed) + i + 1) >> 11) * 0x1p-53;
    context.push_back(drawToken(candidates, request.temperature, draw));
    // Use rank 0's token: ranks on different machines could round differently, and so disagree.
    executor.job().broadcast(&context.back(), sizeof(int32_t));
    print(tokenizer ? tokenizer->decode(context.back()) : strFormat(" {}", context.back()));
  }
  print("\n");
}

} // namespace gptc
