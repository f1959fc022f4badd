// Computes the order of samples without a table, since a corpus may have billions of them.
#include "runtime/train/Batches.h"

#include "support/base/Random.h"
#include "support/data/Blend.h"
#include "support/data/Prefetcher.h"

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

static Blend blendOf(const Dataset &dataset, int64_t sequence) {
  if (!dataset.heldOut)
    return Blend::endless(dataset.shares());
  std::vector<int64_t> sizes;
  sizes.reserve(dataset.strands.size());
  for (const Strand &strand : dataset.strands)
    sizes.push_back(strand.sampleCount(sequence));
  return Blend::exhaustive(dataset.shares(), sizes);
}

namespace {

/// Chooses some of a strand's samples: the leading ones of each file, in proportion to its size.
class Quotas {
public:
  Quotas(const Strand &strand, int64_t sequence, int64_t wanted) {
    const int64_t total = strand.sampleCount(sequence);
    // A sample belongs to the file in which it starts.
    std::vector<int64_t> ends{0};
    for (const Tokens::Piece &piece : strand.tokens.parts())
      if (const int64_t end = strand.samplesStartingBefore(piece.end, sequence); end > ends.back())
        ends.push_back(end);
    // If `wanted` is large enough, each file gets one sample before the rest are shared out.
    const int64_t files = std::ssize(ends) - 1, each = wanted >= files ? 1 : 0;
    for (int64_t file = 0; file < files; ++file) {
      const auto before = static_cast<__int128_t>(ends[file] - each * file);
      const int64_t spare = std::max<int64_t>(1, total - each * files);
      firstChoices.push_back(
          each * file +
          static_cast<int64_t>((before * (wanted - each * files) + spare / 2) / spare));
      firstSamples.push_back(ends[file]);
    }
  }

  int64_t sampleOf(int64_t choice) const {
    const size_t file = std::ranges::upper_bound(firstChoices, choice) - firstChoices.begin() - 1;
    return firstSamples[file] + choice - firstChoices[file];
  }

private:
  std::vector<int64_t> firstChoices, firstSamples;
};

} // namespace

class SampleStream::Order {
public:
  Order(const Dataset &dataset, int64_t sequence, std::optional<uint64_t> seed)
      : strands(dataset.strands), rules(dataset.rules), blend(blendOf(dataset, sequence)),
        sequence(sequence), seed(seed), samples(dataset.sampleCount(sequence)),
        prefetcher([this](int64_t position) {
          const auto [strand, place] = locate(position);
          strand.fetch(place, this->sequence);
        }) {}

  /// Makes the first `count` positions take samples from every file.
  void spread(int64_t count) {
    if (count >= samples)
      return;
    std::vector<int64_t> draws(strands.size());
    for (int64_t position = 0; position < count; ++position)
      ++draws[blend.at(position).source];
    for (size_t source = 0; source < strands.size(); ++source)
      quotas.emplace_back(strands[source], sequence, draws[source]);
  }

  std::pair<const Strand &, Strand::Place> locate(int64_t position) const {
    const auto [source, index] = blend.at(position);
    const Strand &strand = strands[source];
    const int64_t size = strand.sampleCount(sequence), epoch = index / size;
    if (!seed)
      return {strand, {(quotas.empty() ? index : quotas[source].sampleOf(index)) % size}};
    const uint64_t key = mix64(mix64(*seed) + mix64(source) + epoch + 1);
    // Shift the sample boundaries in each epoch, or a model would see each token in one context
    // only.
    const auto shift = static_cast<int64_t>(epoch == 0 ? 0 : mix64(key) % sequence);
    return {strand, {permute(index % size, size, key), shift}};
  }

  const std::vector<Strand> strands;
  const SampleRules rules;
  const Blend blend;
  const int64_t sequence;
  const std::optional<uint64_t> seed;
  const int64_t samples;
  std::vector<Quotas> quotas; ///< One for each strand; empty if all samples are taken.
  Prefetcher prefetcher;      ///< Last, so that its thread ends before the rest is destroyed.
};

SampleStream::SampleStream(const Dataset &dataset, int64_t sequence,
                           std::optional<uint64_t> shuffleSeed)
    : order(std::make_shared<Order>(dataset, sequence, shuffleSeed)) {}

SampleStream SampleStream::forEvaluation(const Dataset &dataset, int64_t sequence, int64_t count) {
  SampleStream stream(dataset, sequence, std::nullopt);
  stream.order->spread(count);
  return stream;
}

int64_t SampleStream::samplesPerEpoch() const { return order->samples; }

bool SampleStream::countsEveryTarget() const {
  return !order->strands.front().isChat() && !order->rules.ignoredToken &&
         !order->rules.masksDocuments;
}

void SampleStream::read(int64_t position, Sample &sample) const {
  const auto [strand, place] = order->locate(position);
  strand.read(place, order->rules, sample);
}

void SampleStream::readAhead(int64_t first, int64_t count) const {
  order->prefetcher.request({first, count});
}

MicroBatch::MicroBatch(int64_t samples, int64_t sequence, std::span<const BoundInput> inputs)
    : sequence(sequence), sample(sequence) {
  for (const BoundInput &bound : inputs)
    contents.push_back({bound, std::vector<int32_t>(samples * sequence)});
}

void MicroBatch::fill(const SampleStream &stream, int64_t first, int64_t count) {
  for (int64_t row = 0; row < count; ++row) {
    stream.read(first + row, sample);
    setRow(row, sample);
  }
  padFrom(count);
}

void MicroBatch::setRow(int64_t row, const Sample &sample) {
  for (auto &[bound, values] : contents)
    std::ranges::copy(bound.input->of(sample), values.begin() + row * sequence);
}

void MicroBatch::padFrom(int64_t row) {
  for (auto &[bound, values] : contents)
    std::fill(values.begin() + row * sequence, values.end(), bound.input->padding);
}

int64_t MicroBatch::countTargets(const SampleStream &stream, int64_t first, int64_t count) {
  int64_t targets = count * sequence;
  for (int64_t row = 0; !stream.countsEveryTarget() && row < count; ++row) {
    stream.read(first + row, sample);
    targets -= std::ranges::count(sample.targets, Sample::noTarget);
  }
  return targets;
}

} // namespace gptc
