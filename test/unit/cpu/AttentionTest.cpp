// Tiled attention and its gradients against the textbook formulas in double precision.
#include "runtime/cpu/Attention.h"
#include "runtime/cpu/CachedAttention.h"
#include "test/unit/cpu/Harness.h"
#include "test/unit/support/Documents.h"

#include <array>

namespace gptc::cpu::test {
namespace {

struct Problem {
  int64_t sequences, length, heads, keyHeads;
  float dropout = 0;
  float magnitude = 2; ///< Of Q, and so of the scores.
  /// The rows, counted across the sequences, at which a document starts. Empty for no document
  /// mask.
  std::vector<int> documents =
      {}; // NOLINT(readability-redundant-member-init): lets callers omit it.
};

template <typename Element>
struct Results {
  std::vector<Element> o, statistics, gradQ, gradK, gradV;
};

constexpr std::array<int32_t, 4> randomKey{11, 22, 3, 4};
constexpr uint32_t site = 6;

/// Each tensor has a different gap between its rows.
struct Case {
  Case(const Problem &problem, int64_t size)
      : rows(problem.sequences * problem.length), q(rows, problem.heads * size, 1),
        k(rows, problem.keyHeads * size, 2), v(rows, k.columns, 3), o(rows, q.columns, 4),
        gradO(rows, q.columns, 5), gradQ(rows, q.columns, 6), gradK(rows, k.columns, 7),
        gradV(rows, k.columns, 8), shape{problem.length,
                                         problem.heads,
                                         problem.keyHeads,
                                         size,
                                         1 / std::sqrt(1.0F * size),
                                         problem.dropout,
                                         false,
                                         q.stride,
                                         k.stride,
                                         v.stride,
                                         o.stride,
                                         gradO.stride,
                                         gradQ.stride,
                                         gradK.stride,
                                         gradV.stride} {
    q.randomize(1, problem.magnitude);
    k.randomize(2, 2);
    v.randomize(3);
    gradO.randomize(4);
    shape.documents = !problem.documents.empty();
    starts = documentStarts(problem.sequences, problem.length, problem.documents);
  }

  Results<double> reference() const {
    Results<double> results{o.zeros(), std::vector<double>(rows * shape.heads), gradQ.zeros(),
                            gradK.zeros(), gradV.zeros()};
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t head = 0; head < shape.heads; ++head)
        addQuery(row, head, results);
    return results;
  }

  void addQuery(int64_t row, int64_t head, Results<double> &results) const {
    const int64_t query = row % shape.sequence, firstRow = row - query;
    const int64_t queryColumn = head * shape.headSize;
    const int64_t keyColumn = head / (shape.heads / shape.keyHeads) * shape.headSize;
    const int64_t statistic = firstRow * shape.heads + head * shape.sequence + query;
    const uint64_t bits = rowKey(randomKey.data(), site, statistic, shape.heads * shape.sequence);

    std::vector<double> scores(query + 1), gradKept(query + 1), factors(query + 1);
    double total = 0, mean = 0;
    for (int64_t key = starts[row]; key <= query; ++key) {
      for (int64_t d = 0; d < shape.headSize; ++d) {
        scores[key] += q.at(row, queryColumn + d) * k.at(firstRow + key, keyColumn + d);
        gradKept[key] += gradO.at(row, queryColumn + d) * v.at(firstRow + key, keyColumn + d);
      }
      scores[key] = std::exp(scores[key] * shape.scale);
      factors[key] = uniform(bits, key) >= shape.dropout ? 1 / (1.0 - shape.dropout) : 0;
      total += scores[key];
      mean += scores[key] * factors[key] * gradKept[key];
    }
    results.statistics[statistic] = std::log(total);
    for (int64_t key = starts[row]; key <= query; ++key) {
      const double probability = scores[key] / total, kept = probability * factors[key];
      const double gradient =
          probability * (factors[key] * gradKept[key] - mean / total) * shape.scale;
      for (int64_t d = 0; d < shape.headSize; ++d) {
        const int64_t keyRow = firstRow + key, i = queryColumn + d, j = keyColumn + d;
        results.o[o.index(row, i)] += kept * v.at(keyRow, j);
        results.gradQ[gradQ.index(row, i)] += gradient * k.at(keyRow, j);
        results.gradK[gradK.index(keyRow, j)] += gradient * q.at(row, i);
        results.gradV[gradV.index(keyRow, j)] += kept * gradO.at(row, i);
      }
    }
  }

  /// The tensors are rounded to `Rounded`, and stored as `Element`.
  template <int HeadSize, typename Element = float, typename Rounded = Element>
  Results<float> compute(int threads) const {
    const auto round = [](const std::vector<float> &values) {
      return widened(storedAs<Rounded>(values));
    };
    const auto stored = [&](const Matrix &matrix) {
      return storedAs<Element>(round(matrix.values));
    };
    const auto ofQ = stored(q), ofK = stored(k), ofV = stored(v), ofGradO = stored(gradO);
    Results<Element> results{stored(o), {}, stored(gradQ), stored(gradK), stored(gradV)};
    std::vector<float> statistics(rows * shape.heads, poison);
    const auto device = makeDevice(threads);
    const auto launch = [&](bool backward, Launch arguments) {
      AttentionShape direction = shape;
      direction.backward = backward;
      direction.type = sizeof(Element) == 2 ? ElementType::BF16 : ElementType::F32;
      if (shape.documents)
        arguments.inputs.push_back(starts.data());
      if (shape.dropout > 0) {
        arguments.inputs.push_back(randomKey.data());
        arguments.immediates.push_back(site);
      }
      arguments.workspaceBytes = cpuWorkspaceBytes(direction, rows, threads);
      run(*device, makeAttention<HeadSize, Element>(*device, direction), arguments);
    };
    launch(false,
           {rows, {ofQ.data(), ofK.data(), ofV.data()}, {results.o.data(), statistics.data()}});
    results.o = storedAs<Element>(round(widened(results.o)));
    launch(true, {rows,
                  {ofQ.data(), ofK.data(), ofV.data(), results.o.data(), statistics.data(),
                   ofGradO.data()},
                  {results.gradQ.data(), results.gradK.data(), results.gradV.data()}});
    return {widened(results.o), statistics, round(widened(results.gradQ)),
            round(widened(results.gradK)), round(widened(results.gradV))};
  }

  /// O of one sequence, from launches of these many queries each. The cache starts full of NaNs.
  template <int HeadSize, typename Element>
  std::vector<float> generate(std::initializer_list<int64_t> launches, int threads) const {
    const auto ofQ = storedAs<Element>(q.values), ofK = storedAs<Element>(k.values),
               ofV = storedAs<Element>(v.values);
    auto result = storedAs<Element>(o.values);
    auto cache = storedAs<Element>(std::vector(2 * rows * k.columns, poison));
    const auto device = makeDevice(threads);
    int32_t position = 0;
    for (const int64_t queries : launches) {
      const CachedAttentionShape cached{queries,
                                        rows,
                                        shape.heads,
                                        shape.keyHeads,
                                        HeadSize,
                                        shape.scale,
                                        q.stride,
                                        k.stride,
                                        v.stride,
                                        o.stride,
                                        sizeof(Element) == 2 ? ElementType::BF16
                                                             : ElementType::F32};
      run(*device,
          queries == 1 ? makeDecodeAttention<HeadSize, Element>(*device, cached)
                       : makePrefillAttention<HeadSize, Element>(*device, cached),
          {queries,
           {&ofQ[q.index(position, 0)], &ofK[k.index(position, 0)], &ofV[v.index(position, 0)],
            &position},
           {&result[o.index(position, 0)], cache.data()},
           {},
           cpuWorkspaceBytes(cached, threads)});
      position += static_cast<int32_t>(queries);
    }
    return widened(result);
  }

  int64_t rows;
  Matrix q, k, v, o, gradO, gradQ, gradK, gradV;
  AttentionShape shape;
  std::vector<int32_t> starts;
};

template <int HeadSize>
void check(const Problem &problem) {
  SCOPED_TRACE(testing::Message() << "head size " << HeadSize << ", length " << problem.length);
  const Case test(problem, HeadSize);
  const Results<double> expected = test.reference();
  const Results<float> actual = test.compute<HeadSize>(2), serial = test.compute<HeadSize>(1);
  // A score's rounding error grows with the score, and dK multiplies that by Q again.
  const double tolerance = 3e-6 * problem.magnitude;
  EXPECT_TRUE(isNear(actual.o, expected.o, tolerance));
  EXPECT_TRUE(isNear(actual.statistics, expected.statistics, tolerance));
  EXPECT_TRUE(isNear(actual.gradQ, expected.gradQ, tolerance));
  EXPECT_TRUE(isNear(actual.gradK, expected.gradK, tolerance * problem.magnitude));
  EXPECT_TRUE(isNear(actual.gradV, expected.gradV, tolerance));
  EXPECT_TRUE(haveSameBits(actual.o, serial.o));
  EXPECT_TRUE(haveSameBits(actual.gradQ, serial.gradQ));
  EXPECT_TRUE(haveSameBits(actual.gradK, serial.gradK));
  EXPECT_TRUE(haveSameBits(actual.gradV, serial.gradV));
}

TEST(Attention, AnyLength) {
  for (const int64_t length : {1, 2, 31, 32, 33, 63, 64, 65, 97, 129, 256, 257, 513})
    check<24>({2, length, 2, 2});
}

TEST(Attention, InBf16RoundsEachResultOnce) {
  // Two threads split the one key head by blocks, and one thread does not.
  const Case test({1, 600, 2, 1}, 24);
  const Results<float> expected = test.compute<24, float, BFloat16>(1);
  for (const int threads : {1, 2}) {
    const Results<float> actual = test.compute<24, BFloat16>(threads);
    EXPECT_TRUE(haveSameBits(actual.o, expected.o));
    EXPECT_TRUE(haveSameBits(actual.gradQ, expected.gradQ));
    EXPECT_TRUE(haveSameBits(actual.gradK, expected.gradK));
    EXPECT_TRUE(haveSameBits(actual.gradV, expected.gradV));
  }
}

TEST(Attention, AnyHeadSize) {
  check<7>({2, 70, 3, 3});
  check<64>({2, 70, 3, 3});
  check<80>({2, 70, 3, 3});
}

TEST(Attention, GroupedHeads) { check<24>({2, 270, 6, 2}); }

TEST(Attention, Dropout) {
  check<24>({3, 270, 4, 2, 0.3F});
  check<7>({2, 5, 1, 1, 0.5F});
}

// With two threads, one key head takes the backward pass that goes by blocks.
TEST(Attention, FewerHeadsThanThreads) {
  check<64>({1, 540, 1, 1});
  check<24>({1, 540, 3, 1, 0.1F});
}

TEST(Attention, DocumentsStartAroundEveryEdgeOfATile) {
  check<24>({2, 540, 2, 2, 0, 2, {1, 2, 31, 32, 33, 64, 127, 255, 256, 257, 539, 540 + 70}});
  check<7>({3, 37, 4, 2, 0.3F, 2, {5, 36, 80}});
}

// One key head, or one long document beside short ones, makes two threads go by blocks.
TEST(Attention, DocumentsGiveTheSameBitsInEitherBackwardPass) {
  check<24>({1, 800, 2, 1, 0.1F, 2, {100, 300, 512, 790}});
  check<24>({2, 540, 1, 1, 0, 2, {60, 120, 180, 240, 300, 360, 420, 480}});
}

// A visited tile would multiply the NaN by a weight of 0.
TEST(Attention, SkipsTheTilesOfOtherDocuments) {
  for (const int threads : {1, 2}) {
    Case test({1, 600, 1, 1, 0, 2, {128, 320}}, 24);
    for (int64_t row = 128; row < 320; ++row)
      test.v.values[test.v.index(row, 0)] = test.gradO.values[test.gradO.index(row, 0)] = poison;
    const Results<float> results = test.compute<24>(threads);
    for (int64_t row = 0; row < test.rows; ++row) {
      const bool poisoned = row >= 128 && row < 320;
      ASSERT_EQ(std::isnan(results.o[test.o.index(row, 0)]), poisoned) << row;
      ASSERT_EQ(std::isnan(results.gradQ[test.gradQ.index(row, 0)]), poisoned) << row;
      ASSERT_EQ(std::isnan(results.gradV[test.gradV.index(row, 0)]), poisoned) << row;
    }
  }
}

TEST(Attention, ScoresBeyondTheRangeOfExp) { check<24>({1, 200, 2, 2, 0, 100}); }

/// Single queries fall around the edges of a part, and chunks start inside tiles.
template <int HeadSize, typename Element = float>
void checkCache(float magnitude = 2) {
  Case test({1, 600, 4, 2, 0, magnitude}, HeadSize);
  for (Matrix *matrix : {&test.q, &test.k, &test.v})
    matrix->roundTo<Element>();
  const auto generate = [&](int threads) {
    return test.generate<HeadSize, Element>({1, 1, 61, 64, 1, 1, 1, 300, 1, 168, 1}, threads);
  };
  const std::vector<float> actual = generate(2);
  EXPECT_TRUE(
      isNear(actual, test.reference().o, 3e-6 * magnitude, sizeof(Element) == 2 ? oneRounding : 0));
  EXPECT_TRUE(haveSameBits(actual, generate(1)));
}

TEST(AttentionCache, AnyHeadSize) {
  checkCache<7>();
  checkCache<24>();
}
TEST(AttentionCache, InBf16) { checkCache<24, BFloat16>(); }
TEST(AttentionCache, ScoresBeyondTheRangeOfExp) { checkCache<24>(100); }

TEST(Attention, NaNReachesTheOutput) {
  Case test({1, 100, 1, 1}, 24);
  test.k.values[test.k.index(70, 3)] = poison;
  const Results<float> results = test.compute<24>(1);
  EXPECT_FALSE(std::isnan(results.o[test.o.index(69, 0)]));
  EXPECT_TRUE(std::isnan(results.o[test.o.index(70, 0)]));
  EXPECT_TRUE(std::isnan(results.o[test.o.index(99, 0)]));
}

} // namespace
} // namespace gptc::cpu::test
