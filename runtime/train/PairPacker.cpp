#include "runtime/train/PairPacker.h"

#include "support/base/Digest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace gptc {

PairPacker::PairPacker(int64_t sequence, int64_t mostPairs, int64_t slots,
                       const ReferenceLogProbs &references)
    : slots(slots), references(references), alone(sequence), joined(sequence) {
  packed.reserve(mostPairs);
  rows.reserve(mostPairs);
}

int64_t PairPacker::pack(const SampleStream &stream, int64_t first, int64_t count) {
  firstPosition = first;
  packed.clear();
  for (int64_t number = 0; number < count; ++number) {
    stream.read(first + number, alone);
    const int64_t length =
        std::ranges::find(alone.answers, Sample::noAnswer) - alone.answers.begin();
    Digest digest;
    for (int64_t i = 0; i < length; ++i)
      digest.add(alone.tokens[i]).add(alone.targets[i]).add(alone.answers[i]);
    packed.push_back({digest.value(), number, length,
                      alone.sequence() - std::ranges::count(alone.targets, Sample::noTarget)});
  }

  // First fit, from the longest pair down.
  if (slots > 1)
    std::ranges::sort(packed, {},
                      [](const Pair &pair) { return std::pair(-pair.length, pair.number); });
  rows.clear();
  for (Pair &pair : packed) {
    pair.row = std::ranges::find_if(rows,
                                    [&](Row row) {
                                      return row.pairs < slots &&
                                             row.tokens + pair.length <= alone.sequence();
                                    }) -
               rows.begin();
    Row &row = pair.row < std::ssize(rows) ? rows[pair.row] : rows.emplace_back();
    pair.slot = row.pairs++;
    pair.start = std::exchange(row.tokens, row.tokens + pair.length);
  }
  return std::ssize(rows);
}

const Sample &PairPacker::read(const SampleStream &stream, int64_t row) {
  std::ranges::fill(joined.references, 0);
  for (const Pair &pair : packed) {
    if (pair.row != row)
      continue;
    stream.read(firstPosition + pair.number, alone);
    const auto known = references.byPair.find(pair.digest);
    for (int64_t i = 0; i < pair.length; ++i) {
      const int64_t to = pair.start + i;
      joined.tokens[to] = alone.tokens[i];
      joined.targets[to] = alone.targets[i];
      joined.documentStarts[to] = static_cast<int32_t>(pair.start + alone.documentStarts[i]);
      joined.answers[to] = static_cast<int32_t>(2 * pair.slot + alone.answers[i]);
      // A pair that has not been scored must not give a loss that looks right.
      if (alone.documentStarts[i] == i)
        joined.references[to] = std::bit_cast<int32_t>(
            known == references.byPair.end() ? NAN : known->second[alone.answers[i]]);
    }
  }
  joined.padFrom(rows[row].tokens, /*masksDocuments=*/true);
  return joined;
}

} // namespace gptc
