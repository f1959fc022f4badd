#include "support/data/Strand.h"

#include "support/data/Packing.h"

#include <algorithm>
#include <numeric>

namespace gptc {

int64_t Strand::tokenCount() const {
  if (!isChat())
    return tokens.size();
  return std::transform_reduce(records.begin(), records.end(), int64_t{0}, std::plus(),
                               [](Range record) { return record.count; });
}

void Strand::append(const Strand &more) {
  for (const Range record : more.records)
    records.push_back({tokens.size() + record.first, record.count});
  tokens.append(more.tokens);
  trained.append(more.trained);
}

Strand Strand::slice(Range range) const {
  if (!isChat() || range.count == 0)
    return {tokens.slice(range)};
  const std::span<const Range> kept = std::span(records).subspan(range.first, range.count);
  const Range span{kept.front().first, kept.back().first + kept.back().count - kept.front().first};
  Strand part{tokens.slice(span), trained.slice(span)};
  part.records.reserve(kept.size());
  for (const Range record : kept)
    part.records.push_back({record.first - span.first, record.count});
  return part;
}

void Strand::arrange(int64_t sequence, bool pack) {
  if (!pack) {
    firstRecords.resize(records.size() + 1);
    std::iota(firstRecords.begin(), firstRecords.end(), 0);
    return;
  }
  std::vector<int64_t> numbers(records.size());
  std::ranges::transform(records, numbers.begin(), &Range::count);
  numbers = packIntoSequences(numbers, sequence);
  // A counting sort by sample keeps each sample's records in their order.
  firstRecords.assign(numbers.empty() ? 1 : std::ranges::max(numbers) + 2, 0);
  for (const int64_t sample : numbers)
    ++firstRecords[sample + 1];
  std::partial_sum(firstRecords.begin(), firstRecords.end(), firstRecords.begin());
  std::vector<int64_t> next = firstRecords;
  std::vector<Range> sorted(records.size());
  for (size_t record = 0; record < records.size(); ++record)
    sorted[next[numbers[record]]++] = records[record];
  records = std::move(sorted);
}

int64_t Strand::sampleCount(int64_t sequence) const {
  if (isChat())
    return std::ssize(firstRecords) - 1;
  return tokens.size() == 0 ? 0 : (tokens.size() - 1) / sequence;
}

int64_t Strand::samplesStartingBefore(int64_t end, int64_t sequence) const {
  if (!isChat())
    return std::min(sampleCount(sequence), (end - 1) / sequence + 1);
  return std::partition_point(firstRecords.begin(), firstRecords.end() - 1,
                              [&](int64_t record) { return records[record].first < end; }) -
         firstRecords.begin();
}

std::span<const Range> Strand::recordsOf(int64_t sample) const {
  return {records.begin() + firstRecords[sample], records.begin() + firstRecords[sample + 1]};
}

Range Strand::windowOf(Place place, int64_t sequence) const {
  return {std::min(place.sample * sequence + place.shift, tokens.size() - 1 - sequence),
          sequence + 1};
}

static int32_t targetFor(int32_t next, bool counted, const SampleRules &rules) {
  return counted && next != rules.ignoredToken ? next : Sample::noTarget;
}

void Strand::read(Place place, const SampleRules &rules, Sample &sample) const {
  if (isChat())
    return read(recordsOf(place.sample), rules, sample);
  tokens.read(windowOf(place, sample.sequence()).first, sample.tokens);
  for (int32_t i = 0, start = 0; i < sample.sequence(); ++i) {
    const bool ends = sample.tokens[i] == rules.documentEnd;
    sample.targets[i] = targetFor(sample.tokens[i + 1], !ends, rules);
    sample.documentStarts[i] = start;
    start = ends ? i + 1 : start;
  }
}

void Strand::read(std::span<const Range> chosen, const SampleRules &rules, Sample &sample) const {
  int32_t i = 0;
  for (const auto [first, count] : chosen) {
    tokens.read(first, std::span(sample.tokens).subspan(i, count));
    // A token's target is the next token, so the flags move one place back. No record's first token
    // is a target.
    trained.read(first + 1, std::span(sample.targets).subspan(i, count - 1));
    sample.targets[i + count - 1] = 0;
    for (int32_t start = i, answer = 0, end = i + static_cast<int32_t>(count); i < end; ++i) {
      const int32_t next = sample.targets[i];
      sample.targets[i] = targetFor(sample.tokens[i + 1], next == 1, rules);
      sample.documentStarts[i] = rules.masksDocuments ? start : 0;
      sample.answers[i] = answer;
      if (next == startsRejected)
        std::tie(start, answer) = std::pair(i + 1, 1);
    }
  }
  sample.padFrom(i, rules.masksDocuments);
}

void Strand::fetch(Place place, int64_t sequence) const {
  if (!isChat())
    return tokens.fetch(windowOf(place, sequence));
  for (const Range record : recordsOf(place.sample)) {
    tokens.fetch(record);
    trained.fetch(record);
  }
}

void Strand::addTo(Digest &digest, int64_t thinning) const {
  tokens.addTo(digest, thinning);
  trained.addTo(digest, thinning);
  for (const Range record : records)
    digest.add(record.first).add(record.count);
  for (const int64_t record : firstRecords)
    digest.add(record);
}

} // namespace gptc
