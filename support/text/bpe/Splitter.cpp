// Each step splits every piece of the step before it, and sees nothing beyond that piece.
#include "support/text/bpe/Splitter.h"

#include "support/text/bpe/Dialect.h"

namespace gptc::bpe {

Splitter::Splitter(const std::vector<Split> &splits, const std::string &origin) {
  bool onlyRuns = true;
  for (const Split &split : splits) {
    const std::string &pattern = split.pattern;
    if (pattern.empty() && !split.prefixesSpace)
      continue;
    const auto isAmong = [&](std::initializer_list<const char *> known) {
      return std::ranges::count(known, pattern) != 0;
    };
    const bool runs = isAmong({digitPattern, digitsPattern, threeDigitsPattern, hanAndKanaPattern});
    const bool words = isAmong({gpt2Pattern, llama3Pattern, qwen2Pattern, markedWordsPattern,
                                o200kPattern, punctuatedWordsPattern});
    familiar = familiar || (onlyRuns && words);
    onlyRuns = onlyRuns && runs;
    steps.push_back({split, std::nullopt});
    if (!pattern.empty())
      steps.back().regex.emplace(translateOniguruma(pattern, origin),
                                 runs || words ? Regex::Trust::Own : Regex::Trust::Foreign, origin);
  }
}

Splitter::Worker::Worker(const Splitter &splitter) : splitter(splitter) {
  for (const Step &step : splitter.steps)
    matchers.push_back(step.regex ? std::optional<Matcher>(*step.regex) : std::nullopt);
}

void Splitter::Worker::split(std::string_view text, size_t index, const Visit &visit) {
  if (text.empty())
    return;
  if (index == matchers.size())
    return visit(text);
  const Split &step = splitter.steps[index].split;
  // Only the last step can prepend a space, so one buffer is enough.
  if (step.prefixesSpace && !text.starts_with(' '))
    text = prefixed.assign(1, ' ').append(text);
  size_t done = 0;
  while (const auto match = matchers[index] ? matchers[index]->find(text, done) : std::nullopt) {
    const size_t start = match->data() - text.data();
    if (step.keepsGaps && start > done)
      split(text.substr(done, start - done), index + 1, visit);
    if (step.keepsMatches)
      split(*match, index + 1, visit);
    done = start + match->size();
  }
  if (step.keepsGaps)
    split(text.substr(done), index + 1, visit);
}

} // namespace gptc::bpe
