#include "runtime/app/TokenChooser.h"

#include "runtime/train/Weights.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Random.h"
#include "support/contract/RunFiles.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gptc {

static void penalizeRepetition(std::span<float> logits, std::span<const int32_t> context,
                               float penalty) {
  for (const int32_t id : std::set(context.begin(), context.end()))
    if (id < std::ssize(logits))
      logits[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
}

/// Sets to 0 the weights that top-k, top-p and min-p leave out. The largest weight is 1.
static void keepLikeliest(std::span<double> weights, std::span<const float> logits,
                          const Decoding &decoding) {
  std::vector<int32_t> ids(weights.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto rank = [&](int32_t id) { return std::pair(-logits[id], id); };
  auto end = ids.end();
  if (decoding.topK > 0 && decoding.topK < std::ssize(ids))
    std::ranges::nth_element(ids, end = ids.begin() + decoding.topK, {}, rank);
  if (decoding.topP < 1) {
    std::ranges::sort(ids.begin(), end, {}, rank);
    double wanted = 0;
    for (const int32_t id : std::span(ids.begin(), end))
      wanted += decoding.topP * weights[id];
    auto kept = ids.begin();
    do
      wanted -= weights[*kept++];
    while (kept != end && wanted > 0);
    end = kept;
  }
  for (const int32_t id : std::span(end, ids.end()))
    weights[id] = 0;
  std::ranges::replace_if(weights, [&](double weight) { return weight < decoding.minP; }, 0);
}

int32_t chooseToken(std::span<float> logits, std::span<const int32_t> context,
                    const Decoding &decoding, double uniformDraw) {
  if (decoding.repetitionPenalty != 1)
    penalizeRepetition(logits, context, static_cast<float>(decoding.repetitionPenalty));
  const auto best = std::ranges::max_element(logits);
  if (decoding.temperature > 0) {
    std::vector<double> weights(logits.size());
    std::ranges::transform(logits, weights.begin(), [&](double logit) {
      return std::exp((logit - *best) / decoding.temperature);
    });
    keepLikeliest(weights, logits, decoding);
    double remaining = uniformDraw * std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t token = 0; token < weights.size(); ++token) {
      remaining -= weights[token];
      if (remaining < 0)
        return static_cast<int32_t>(token);
    }
  }
  return static_cast<int32_t>(best - logits.begin());
}

TokenChooser::TokenChooser(Executor &executor, const Config &config, const SavedModel &model,
                           const std::optional<Tokenizer> &tokenizer, Decoding decoding)
    : job(executor.job()), generator(executor), decoding(std::move(decoding)),
      choices(config[keys::model::vocabSize]) {
  // Never draw the vocabulary's alignment padding, or ids that the tokenizer lacks.
  if (tokenizer)
    choices = std::min(choices, tokenizer->size());
  if (job.rank() == 0 && !this->decoding.ignoredKeys.empty())
    printTo(stderr, "warning: gptc generates without '{}' of {}\n",
            join(this->decoding.ignoredKeys, "', '"), model.folder / runFiles::generation);
  loadSavedModel(executor, config, model);
  if (config[keys::cuda::graphs])
    executor.useRecordings(stderr);
}

bool TokenChooser::extend(std::vector<int32_t> &context) {
  const std::span<float> logits = generator.logitsAfter(context).first(choices);
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw RunError("the model's logits are not finite");
  const double draw = static_cast<double>(mix64(mix64(decoding.seed) + ++draws) >> 11) * 0x1p-53;
  int32_t token = chooseToken(logits, context, decoding, draw);
  // Use rank 0's token: ranks on different machines could round differently, and so disagree.
  job.broadcast(&token, sizeof token);
  if (decoding.endTokens.contains(token))
    return false;
  context.push_back(token);
  return true;
}

} // namespace gptc
