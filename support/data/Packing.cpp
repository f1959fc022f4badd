// Two heuristics for bin packing. Filling one sequence at a time is nearly optimal when the lengths
// vary widely. When they are alike, it uses up the short records too early, as best fit does, and
// balancing a fixed number of sequences does better.
#include "support/data/Packing.h"

#include "support/base/Random.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

namespace gptc {

namespace {

using Lengths = std::span<const int64_t>;
/// The numbers of some records.
using Records = std::vector<int64_t>;

/// The records that are left, by length, from the longest.
using Piles = std::map<int64_t, Records, std::greater<>>;
/// The number of records that a sequence takes from each of some piles.
using Pattern = std::vector<std::pair<Piles::iterator, int64_t>>;

/// Takes the longest record, and then the records that a short search finds to leave the least room
/// (the minimum bin slack heuristic).
class PatternSearch {
public:
  PatternSearch(Piles &piles, int64_t capacity) : piles(piles), leastRoom(capacity) {
    takeFrom(piles.begin(), capacity);
  }

  Pattern best;

private:
  bool isOver() const { return leastRoom == 0 || tries <= 0; }

  void takeFrom(Piles::iterator pile, int64_t room) {
    const int64_t length = pile->first;
    for (int64_t count = std::min(std::ssize(pile->second), room / length); count > 0 && !isOver();
         --count) {
      const int64_t left = room - count * length;
      current.emplace_back(pile, count);
      if (left < leastRoom) {
        leastRoom = left;
        best = current;
      } else {
        --tries;
      }
      for (auto shorter = piles.lower_bound(std::min(left, length - 1));
           shorter != piles.end() && !isOver(); ++shorter)
        takeFrom(shorter, left);
      current.pop_back();
    }
  }

  Piles &piles;
  Pattern current;
  int64_t leastRoom;
  int64_t tries = 2000; ///< How many more patterns may fail to improve on the best.
};

/// Each pattern is reused until one of its lengths runs out, so the number of records hardly
/// affects the cost of the searches.
std::vector<Records> fillOneByOne(const Records &records, Lengths lengths, int64_t capacity) {
  Piles piles;
  for (const int64_t record : records)
    piles[lengths[record]].push_back(record);
  std::vector<Records> sequences;
  while (!piles.empty()) {
    const Pattern pattern = PatternSearch(piles, capacity).best;
    const auto hasEnough = [](const auto &part) {
      return std::ssize(part.first->second) >= part.second;
    };
    while (std::ranges::all_of(pattern, hasEnough)) {
      Records &sequence = sequences.emplace_back();
      for (const auto &[pile, count] : pattern) {
        sequence.insert(sequence.end(), pile->second.end() - count, pile->second.end());
        pile->second.resize(pile->second.size() - count);
      }
    }
    for (const auto &[pile, count] : pattern)
      if (pile->second.empty())
        piles.erase(pile);
  }
  return sequences;
}

/// Makes the swap of two records that takes the most of `from`'s excess into `to`'s room. A room is
/// negative if the sequence is overfull.
void swapToRelieve(Records &from, int64_t &fromRoom, Records &to, int64_t &toRoom,
                   Lengths lengths) {
  int64_t moved = 0, *given = nullptr, *taken = nullptr;
  for (int64_t &longer : from)
    for (int64_t &shorter : to)
      if (const int64_t difference = lengths[longer] - lengths[shorter];
          difference > moved && difference <= toRoom && moved < -fromRoom)
        std::tie(moved, given, taken) = std::tuple(difference, &longer, &shorter);
  if (moved == 0)
    return;
  std::swap(*given, *taken);
  fromRoom += moved;
  toRoom -= moved;
}

/// Deals the records, from the longest, to the emptiest of `count` sequences. Each overfull
/// sequence then swaps records with others. What still does not fit gets sequences of its own.
std::vector<Records> balance(const Records &longestFirst, Lengths lengths, int64_t capacity,
                             int64_t count) {
  std::vector<Records> sequences(count);
  std::vector<int64_t> rooms(count, capacity);
  std::priority_queue<std::pair<int64_t, int64_t>> emptiest;
  for (int64_t sequence = 0; sequence < count; ++sequence)
    emptiest.emplace(capacity, sequence);
  for (const int64_t record : longestFirst) {
    const int64_t sequence = emptiest.top().second;
    emptiest.pop();
    sequences[sequence].push_back(record);
    emptiest.emplace(rooms[sequence] -= lengths[record], sequence);
  }

  constexpr int partners = 300;
  Records evicted;
  uint64_t draws = 0;
  for (int64_t full = 0; full < count; ++full) {
    for (int tries = 0; tries < partners && rooms[full] < 0; ++tries)
      if (const uint64_t other = mix64(++draws) % count; rooms[other] > 0)
        swapToRelieve(sequences[full], rooms[full], sequences[other], rooms[other], lengths);
    while (rooms[full] < 0) {
      const auto shortest = std::ranges::min_element(
          sequences[full], {}, [&](int64_t record) { return lengths[record]; });
      rooms[full] += lengths[evicted.emplace_back(*shortest)];
      sequences[full].erase(shortest);
    }
  }
  std::ranges::move(fillOneByOne(evicted, lengths, capacity), std::back_inserter(sequences));
  return sequences;
}

} // namespace

std::vector<int64_t> packIntoSequences(Lengths lengths, int64_t capacity) {
  Records records(lengths.size());
  std::iota(records.begin(), records.end(), 0);
  // A file may be sorted by topic, so neighbours should not share a sequence more than others do.
  std::ranges::sort(records, {},
                    [&](int64_t record) { return std::pair(-lengths[record], mix64(record)); });
  std::vector<Records> best = fillOneByOne(records, lengths, capacity);
  const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  for (const int64_t usedPerMille : {995, 990, 980, 970, 950}) {
    const int64_t count = (tokens * 1000 - 1) / (capacity * usedPerMille) + 1;
    if (count >= std::ssize(best))
      break;
    if (auto balanced = balance(records, lengths, capacity, count); balanced.size() < best.size())
      best = std::move(balanced);
  }

  for (Records &sequence : best)
    std::ranges::sort(sequence);
  std::ranges::sort(best);
  std::vector<int64_t> sequenceOf(lengths.size());
  for (int64_t sequence = 0; sequence < std::ssize(best); ++sequence)
    for (const int64_t record : best[sequence])
      sequenceOf[record] = sequence;
  return sequenceOf;
}

} // namespace gptc
