// One call of `logits` for each token, over the last sequence's worth of context.
#include "runtime/train/Sample.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/Weights.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Random.h"
#include "support/RunFolder.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

static void requireSameModel(const Config &compiled, const Config &trained, const fs::path &run) {
  for (const Config::Difference &difference : compiled.differences(trained))
    if (difference.compileTime && difference.key.starts_with("model."))
      throw InputError(concat(run, " was trained with '", difference.key, "' ", difference.there,
                              ", but this executable has ", difference.here,
                              "; use 'gptc sample', which compiles the right one"));
}

static std::vector<int32_t> encodePrompt(const std::string &prompt,
                                         const std::optional<Tokenizer> &tokenizer,
                                         int64_t vocabulary) {
  if (tokenizer)
    return tokenizer->encode(prompt, "--prompt");
  std::vector<int32_t> ids;
  std::istringstream words(prompt);
  for (std::string word; words >> word;) {
    int32_t id = -1;
    const char *end = word.data() + word.size();
    if (std::from_chars(word.data(), end, id).ptr != end || id < 0 || id >= vocabulary)
      throw InputError(concat("--prompt: the run has no tokenizer, so the prompt must be token ids",
                              " below ", vocabulary, ", with spaces between; found '", word, "'"));
    ids.push_back(id);
  }
  return ids;
}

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

void sample(Executor &executor, const SampleRequest &request, std::FILE *output) {
  const Config compiled = Config::fromJson(executor.tables().config);
  const Config config = loadRunConfig(request.run);
  requireSameModel(compiled, config, request.run);
  const fs::path weights = runWeights(request.run);
  requireSameFile(executor.job(), "the run's weights", weights);

  // Neither the alignment's padding nor ids that the tokenizer lacks can be drawn.
  const std::optional<Tokenizer> tokenizer = loadRunTokenizer(request.run);
  const int64_t vocabulary = config.integer("model.vocab_size");
  const int64_t choices = tokenizer ? tokenizer->size() : vocabulary;
  if (choices > vocabulary)
    throw InputError(concat(request.run / runFiles::tokenizer, " has ", choices,
                            " tokens, but the model's vocabulary has only ", vocabulary));
  std::vector<int32_t> context = encodePrompt(request.prompt, tokenizer, vocabulary);
  if (context.empty())
    throw InputError("--prompt is empty; the model needs at least one token to continue");

  const uint64_t seed = config.integer("train.seed");
  executor.prepare(Entry::Logits);
  initializeState(executor, seed, weights);
  const StateInfo &prompt = executor.state(states::prompt);
  const StateInfo &position = executor.state(states::position);
  const StateInfo &nextLogits = executor.state(states::nextLogits);
  std::vector<int32_t> window(executor.manifest().sequence);
  std::vector<float> logits(storedBytes(nextLogits) / sizeof(float));
  const std::span<const float> candidates(logits.data(), choices);

  const auto print = [output](const std::string &text) {
    std::fwrite(text.data(), 1, text.size(), output);
    std::fflush(output);
  };
  print(request.prompt);
  for (int64_t i = 0; i < request.tokens; ++i) {
    if (context.size() > window.size())
      context.erase(context.begin(), context.end() - std::ssize(window));
    std::ranges::copy(context, window.begin());
    const auto last = static_cast<int32_t>(context.size() - 1);
    executor.upload(prompt, window.data());
    executor.upload(position, &last);
    executor.run(Entry::Logits);
    executor.download(nextLogits, logits.data());
    if (!std::ranges::all_of(candidates, [](float logit) { return std::isfinite(logit); }))
      throw RunError("the model's logits are not finite");

    const double draw = static_cast<double>(mix64(mix64(seed) + i + 1) >> 11) * 0x1p-53;
    context.push_back(drawToken(candidates, request.temperature, draw));
    // Ranks on unlike machines could round their way to different tokens.
    executor.job().broadcast(&context.back(), sizeof(int32_t));
    print(tokenizer ? tokenizer->decode(context.back()) : concat(" ", context.back()));
  }
  print("\n");
}

} // namespace gptc
