// Fills one sequence at a time: the longest record left, and then the records that a short search
// finds to leave the least room (the minimum bin slack heuristic). Best fit, longest first, wastes
// much more when the lengths are alike, since it never takes three short records for two long ones.
// The search works on counts of lengths, and each result is reused until one of its lengths runs
// out, so the number of records hardly affects its cost.
#include "support/data/Packing.h"

#include "support/base/Random.h"

#include <algorithm>
#include <map>

namespace gptc {

namespace {

/// The records that are left, by length, from the longest.
using Piles = std::map<int64_t, std::vector<int64_t>, std::greater<>>;
/// The number of records that a sequence takes from each of some piles.
using Pattern = std::vector<std::pair<Piles::iterator, int64_t>>;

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

} // namespace

std::vector<int64_t> packIntoSequences(std::span<const int64_t> lengths, int64_t capacity) {
  Piles piles;
  for (int64_t record = 0; record < std::ssize(lengths); ++record)
    piles[lengths[record]].push_back(record);
  // A file may be sorted by topic, so neighbours should not share a sequence more than others do.
  for (auto &[length, records] : piles)
    std::ranges::sort(records, {}, [](int64_t record) { return mix64(record); });

  std::vector<int64_t> sequenceOf(lengths.size());
  int64_t sequences = 0;
  while (!piles.empty()) {
    const Pattern pattern = PatternSearch(piles, capacity).best;
    const auto hasEnough = [](const auto &part) {
      return std::ssize(part.first->second) >= part.second;
    };
    for (; std::ranges::all_of(pattern, hasEnough); ++sequences)
      for (const auto &[pile, count] : pattern)
        for (int64_t taken = 0; taken < count; ++taken) {
          sequenceOf[pile->second.back()] = sequences;
          pile->second.pop_back();
        }
    for (const auto &[pile, count] : pattern)
      if (pile->second.empty())
        piles.erase(pile);
  }

  std::vector<int64_t> renumbered(sequences, -1);
  int64_t next = 0;
  for (int64_t &sequence : sequenceOf) {
    if (renumbered[sequence] < 0)
      renumbered[sequence] = next++;
    sequence = renumbered[sequence];
  }
  return sequenceOf;
}

} // namespace gptc
