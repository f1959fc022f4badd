// A counting sort. Each task counts the experts in its part of the choices; a scan turns the counts
// into the part's first row for each expert; and the task then places its choices in order.
#include "runtime/cpu/Sort.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>
#include <utility>

namespace gptc::cpu {
namespace {

class Sort final : public Kernel {
public:
  Sort(Threads &threads, const SortShape &shape)
      : threads(threads), shape(shape), tallies(threads.count() * tallyStride()) {}

  void run(const Call &call) override {
    const auto *ids = static_cast<const int32_t *>(call.inputs[0]);
    auto *order = static_cast<RowOrder *>(call.outputs[0]);
    const int64_t parts = std::min<int64_t>(threads.count(), ceilDiv(call.rows, elementsPerTask));
    const auto firstOf = [&](int64_t part) {
      return static_cast<int32_t>(call.rows * part / parts);
    };

    threads.forEach(parts, [&](int64_t part, int) {
      int32_t *tally = tallyOf(part);
      std::fill_n(tally, shape.experts, 0);
      for (int32_t choice = firstOf(part), end = firstOf(part + 1); choice < end; ++choice)
        ++tally[nearestExpert(ids[choice])];
    });
    scan(parts, static_cast<int32_t *>(call.outputs[1]));
    threads.forEach(parts, [&](int64_t part, int) {
      int32_t *nextRow = tallyOf(part);
      for (int32_t choice = firstOf(part), end = firstOf(part + 1); choice < end; ++choice) {
        const int64_t expert = nearestExpert(ids[choice]);
        const int32_t row = nextRow[expert]++;
        order[choice].rowOfChoice = shape.dropsLast && expert + 1 == shape.experts ? -1 : row;
        order[row].choiceOfRow = choice;
        order[row].tokenOfRow = choice / static_cast<int32_t>(shape.choices);
      }
    });
  }

  std::string describe() const override { return "counting sort"; }

private:
  void scan(int64_t parts, int32_t *counts) {
    int32_t row = 0;
    for (int64_t expert = 0; expert < shape.experts; ++expert) {
      const int32_t first = row;
      for (int64_t part = 0; part < parts; ++part) {
        const int32_t count = std::exchange(tallyOf(part)[expert], row);
        row += count;
      }
      counts[expert] = row - first;
    }
  }

  int64_t nearestExpert(int32_t id) const { return std::clamp<int64_t>(id, 0, shape.experts - 1); }

  /// The gap keeps two parts' tallies off one cache line.
  int64_t tallyStride() const { return shape.experts + 32; }
  int32_t *tallyOf(int64_t part) { return &tallies[part * tallyStride()]; }

  Threads &threads;
  SortShape shape;
  std::vector<int32_t> tallies;
};

} // namespace

std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape) {
  return std::make_unique<Sort>(threadsOf(device), shape);
}

} // namespace gptc::cpu
