// The order of samples, without a table: a corpus may have billions.
#include "runtime/train/Batches.h"

#include "support/Random.h"

#include <algorithm>
#include <bit>

namespace gptc {

int64_t permute(int64_t index, int64_t size, uint64_t key) {
  // A Feistel network permutes the numbers below a power of four. Applying it until the result is
  // in range again permutes the range. Halves of very few bits would mix poorly.
  const int halfBits = std::max<int>(4, (std::bit_width(static_cast<uint64_t>(size)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << halfBits) - 1;
  do {
    uint64_t left = index >> halfBits, right = index & mask;
    for (uint64_t round = 0; round < 6; ++round) {
      left ^= mix64(key ^ (round << 32 | right)) & mask;
      std::swap(left, right);
    }
    index = static_cast<int64_t>(left << halfBits | right);
  } while (index >= size);
  return index;
}

SampleStream::SampleStream(Tokens tokens, int64_t sequence, std::optional<uint64_t> shuffleSeed)
    : tokens(std::move(tokens)), sequence(sequence), shuffleSeed(shuffleSeed) {}

void SampleStream::read(int64_t position, std::span<int32_t> window) const {
  const int64_t size = samplesPerEpoch(), epoch = position / size;
  if (!shuffleSeed)
    return tokens.read(position % size * sequence, window);
  const uint64_t key = mix64(mix64(*shuffleSeed) + epoch + 1);
  // With the same cuts in every epoch, a model would see each token in only one context.
  const auto shift = static_cast<int64_t>(epoch == 0 ? 0 : mix64(key) % sequence);
  const int64_t first = permute(position % size, size, key) * sequence + shift;
  tokens.read(std::min(first, tokens.size() - 1 - sequence), window);
}

MicroBatch::MicroBatch(int64_t samples, int64_t sequence, std::optional<int32_t> ignoredToken)
    : sequence(sequence), ignoredToken(ignoredToken), window(sequence + 1),
      inputs(samples * sequence), outputs(samples * sequence) {}

int64_t MicroBatch::fill(const SampleStream &stream, int64_t first, int64_t count) {
  for (int64_t row = 0; row < count; ++row) {
    stream.read(first + row, window);
    std::copy_n(window.begin(), sequence, inputs.begin() + row * sequence);
    std::copy_n(window.begin() + 1, sequence, outputs.begin() + row * sequence);
  }
  std::fill(inputs.begin() + count * sequence, inputs.end(), 0);
  std::fill(outputs.begin() + count * sequence, outputs.end(), -1);
  if (ignoredToken)
    std::ranges::replace(outputs, *ignoredToken, -1);
  return std::ssize(outputs) - std::ranges::count(outputs, -1);
}

int64_t MicroBatch::countTargets(const SampleStream &stream, int64_t first, int64_t count) {
  int64_t targets = count * sequence;
  for (int64_t row = 0; ignoredToken && row < count; ++row) {
    stream.read(first + row, window);
    targets -= std::count(window.begin() + 1, window.end(), *ignoredToken);
  }
  return targets;
}

} // namespace gptc
