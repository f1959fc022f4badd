// `prefill` puts a prompt in the key-value cache, a chunk at a time, and `decode` adds the last
// token and gives its logits. A program without a cache runs `logits` on the whole window instead.
#include "runtime/app/Generator.h"

#include "support/base/Format.h"
#include "support/config/Keys.h"
#include "support/contract/BatchInputs.h"

#include <algorithm>
#include <utility>

namespace gptc {

static std::string whyUncached(const Manifest &manifest) {
  for (const std::string &choice : manifest.choices)
    if (choice.find(noCacheNote) != std::string::npos)
      return choice;
  return strFormat(
      "this executable has {}, so each token recomputes the whole window; use gptc, or "
      "compile with '{}' true",
      noCacheNote, keys::compiler::generate);
}

static int64_t shortestCache(const Manifest &manifest) {
  int64_t capacity = manifest.sequence;
  for (const StateInfo &state : manifest.state)
    if (state.name.starts_with(states::ringPrefix))
      capacity = std::min(capacity, state.storedShape.front());
  return capacity;
}

Generator::Generator(Executor &executor)
    : executor(executor), sequence(executor.manifest().sequence),
      position(executor.state(states::position)), nextLogits(executor.state(states::nextLogits)),
      prefillTokens(executor.findState(states::prefillTokens)),
      decodeToken(executor.findState(states::decodeToken)),
      newTokens(executor.findState(states::newTokens)),
      capacity(shortestCache(executor.manifest())),
      chunk(prefillTokens ? prefillTokens->storedShape.back() : 0),
      logits(storedBytes(nextLogits) / sizeof(float)) {
  for (const Entry entry : entries())
    executor.prepare(entry);
  cached.reserve(sequence);
  if (!decodeToken)
    warn(whyUncached(executor.manifest()));
}

std::span<float> Generator::logitsAfter(std::span<const int32_t> context) {
  const std::span<const int32_t> window = context.last(std::min(std::ssize(context), sequence));
  // Every position changes when the window slides. A window of one chunk is still quick to redo.
  if (decodeToken && window.size() < context.size() && window.size() > chunk.size() &&
      !std::exchange(hasSlid, true))
    warn(strFormat("the text is now longer than '{}', so each token recomputes the last {}",
                   keys::train::seqLen, formatCount(sequence, "token")));
  if (decodeToken)
    extendCache(window);
  else
    recompute(window);
  executor.download(nextLogits, logits.data());
  return logits;
}

void Generator::recompute(std::span<const int32_t> window) {
  Sample sample(sequence);
  std::ranges::copy(window, sample.tokens.begin());
  for (const auto &[input, state] : bindInputs(executor.manifest(), states::promptPrefix))
    executor.upload(*state, input->of(sample).data());
  runAt(Entry::Logits, std::ssize(window) - 1);
}

void Generator::extendCache(std::span<const int32_t> window) {
  // A chunk costs about as much as decoding this many tokens.
  constexpr int64_t fewestForChunk = 6;
  const int64_t last = std::ssize(window) - 1, size = std::ssize(chunk);
  int64_t done = std::ranges::mismatch(cached, window.first(last)).in1 - cached.begin();
  // A ring has room for only one chunk beside its window. Further back, its keys are overwritten.
  // A recurrent state cannot go back at all.
  if (newTokens ? done < std::ssize(cached) : written > capacity && written - done > size) {
    if (done > size && !std::exchange(hasRestarted, true))
      warn(strFormat("earlier text has changed, and the cache keeps only {}, so all of the text is "
                     "computed again",
                     newTokens ? "the latest state" : "a window"));
    done = 0;
  }
  if (done == 0)
    written = 0;
  while (last - done >= fewestForChunk) {
    // A chunk must end inside the cache, so it may repeat some tokens. Its padding is harmless: no
    // query sees a later position, and the real tokens overwrite it.
    const int64_t first = std::min(done, sequence - size);
    // A recurrent state takes no token twice, so the chunk before the last leaves room for it.
    if (newTokens && first < done)
      break;
    done = std::min(first + size, last);
    if (newTokens && done < last)
      done = std::min(done, sequence - size);
    const auto end = std::ranges::copy(window.subspan(first, done - first), chunk.begin()).out;
    std::fill(end, chunk.end(), 0);
    executor.upload(*prefillTokens, chunk.data());
    runAt(Entry::Prefill, first, done - first);
    written = std::max(written, first + size);
  }
  for (; done <= last; ++done) {
    executor.upload(*decodeToken, &window[done]);
    runAt(Entry::Decode, done);
  }
  written = std::max(written, done);
  cached.assign(window.begin(), window.end());
}

void Generator::runAt(Entry entry, int64_t first, int64_t count) {
  const auto start = static_cast<int32_t>(first), tokens = static_cast<int32_t>(count);
  executor.upload(position, &start);
  if (newTokens)
    executor.upload(*newTokens, &tokens);
  executor.run(entry);
}

void Generator::warn(const std::string &text) const {
  if (executor.job().rank() == 0)
    printTo(stderr, "warning: {}\n", text);
}

} // namespace gptc
