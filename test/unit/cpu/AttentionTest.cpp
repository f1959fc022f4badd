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
  int32_t window = 0;
  float softcap = 0;
  bool sinks = false;
  float scale = 0; ///< 0 for the usual one.
};

template <typename Element>
struct Results {
  std::vector<Element> o, statistics, gradQ, gradK, gradV, sinkTerms;
};

constexpr std::array<int32_t, 4> randomKey{11, 22, 3, 4};
constexpr uint32_t site = 6;

/// Each tensor has a different gap between its rows.
struct Case {
  Case(const Problem &problem, int64_t size) : Case(problem, size, size) {}
  Case(const Problem &problem, int64_t size, int64_t valueSize)
      : rows(problem.sequences * problem.length), q(rows, problem.heads * size, 1),
        k(rows, problem.keyHeads * size, 2), v(rows, problem.keyHeads * valueSize, 3),
        o(rows, problem.heads * valueSize, 4), gradO(rows, o.columns, 5), gradQ(rows, q.columns, 6),
        gradK(rows, k.columns, 7), gradV(rows, v.columns, 8), sinks(1, problem.heads, 0),
        shape{problem.length,
              problem.heads,
              problem.keyHeads,
              size,
              problem.scale > 0 ? problem.scale : 1 / std::sqrt(1.0F * size),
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
    sinks.randomize(5, 3).roundTo<BFloat16>();
    shape.valueSize = valueSize;
    shape.window = problem.window;
    shape.softcap = problem.softcap;
    shape.sinks = problem.sinks;
    shape.documents = !problem.documents.empty();
    starts = documentStarts(problem.sequences, problem.length, problem.documents);
  }

  Results<double> reference() const {
    Results<double> results{o.zeros(),     std::vector<double>(rows * shape.heads),
                            gradQ.zeros(), gradK.zeros(),
                            gradV.zeros(), std::vector<double>(rows * shape.heads)};
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t head = 0; head < shape.heads; ++head)
        addQuery(row, head, results);
    return results;
  }

  void addQuery(int64_t row, int64_t head, Results<double> &results) const {
    const int64_t query = row % shape.sequence, firstRow = row - query;
    const int64_t keyHead = head / (shape.heads / shape.keyHeads);
    const int64_t statistic = firstRow * shape.heads + head * shape.sequence + query;
    const uint64_t bits = rowKey(randomKey.data(), site, statistic, shape.heads * shape.sequence);
    const int64_t firstKey =
        std::max<int64_t>(starts[row], shape.window ? query - shape.window + 1 : 0);
    const auto dot = [&](const Matrix &ofQueries, const Matrix &ofKeys, int64_t key, int64_t size) {
      double sum = 0;
      for (int64_t d = 0; d < size; ++d)
        sum += ofQueries.at(row, head * size + d) * ofKeys.at(firstRow + key, keyHead * size + d);
      return sum;
    };

    std::vector<double> weights(query + 1), slopes(query + 1, 1), gradKept(query + 1),
        factors(query + 1);
    const double ofSink = shape.sinks ? std::exp(sinks.at(0, head)) : 0;
    double total = ofSink, mean = 0;
    for (int64_t key = firstKey; key <= query; ++key) {
      double score = dot(q, k, key, shape.headSize) * shape.scale;
      if (shape.softcap > 0) {
        slopes[key] = std::pow(std::cosh(score / shape.softcap), -2);
        score = shape.softcap * std::tanh(score / shape.softcap);
      }
      weights[key] = std::exp(score);
      gradKept[key] = dot(gradO, v, key, shape.valueSize);
      factors[key] = uniform(bits, key) >= shape.dropout ? 1 / (1.0 - shape.dropout) : 0;
      total += weights[key];
      mean += weights[key] * factors[key] * gradKept[key];
    }
    results.statistics[statistic] = std::log(total);
    results.sinkTerms[row * shape.heads + head] = -ofSink / total * mean / total;
    for (int64_t key = firstKey; key <= query; ++key) {
      const int64_t keyRow = firstRow + key;
      const double probability = weights[key] / total, kept = probability * factors[key];
      const double gradient =
          probability * (factors[key] * gradKept[key] - mean / total) * slopes[key] * shape.scale;
      for (int64_t d = 0; d < shape.headSize; ++d) {
        const int64_t i = head * shape.headSize + d, j = keyHead * shape.headSize + d;
        results.gradQ[gradQ.index(row, i)] += gradient * k.at(keyRow, j);
        results.gradK[gradK.index(keyRow, j)] += gradient * q.at(row, i);
      }
      for (int64_t d = 0; d < shape.valueSize; ++d) {
        const int64_t i = head * shape.valueSize + d, j = keyHead * shape.valueSize + d;
        results.o[o.index(row, i)] += kept * v.at(keyRow, j);
        results.gradV[gradV.index(keyRow, j)] += kept * gradO.at(row, i);
      }
    }
  }

  /// The tensors are rounded to `Rounded`, and stored as `Element`.
  template <int HeadSize, typename Element = float, typename Rounded = Element,
            int ValueSize = HeadSize>
  Results<float> compute(int threads) const {
    const auto round = [](const std::vector<float> &values) {
      return widened(storedAs<Rounded>(values));
    };
    const auto stored = [&](const Matrix &matrix) {
      return storedAs<Element>(round(matrix.values));
    };
    const auto ofQ = stored(q), ofK = stored(k), ofV = stored(v), ofGradO = stored(gradO),
               ofSinks = stored(sinks);
    Results<Element> results{stored(o), {}, stored(gradQ), stored(gradK), stored(gradV), {}};
    std::vector<float> statistics(rows * shape.heads, poison),
        sinkTerms(rows * shape.heads, shape.sinks ? poison : 0);
    const auto device = makeDevice(threads);
    const auto launch = [&](bool backward, Launch arguments) {
      AttentionShape direction = shape;
      direction.backward = backward;
      direction.type = sizeof(Element) == 2 ? ElementType::BF16 : ElementType::F32;
      if (shape.documents)
        arguments.inputs.push_back(starts.data());
      if (shape.sinks)
        arguments.inputs.push_back(ofSinks.data());
      if (shape.sinks && backward)
        arguments.outputs.push_back(sinkTerms.data());
      if (shape.dropout > 0) {
        arguments.inputs.push_back(randomKey.data());
        arguments.immediates.push_back(site);
      }
      arguments.workspaceBytes = cpuWorkspaceBytes(direction, rows, threads);
      run(*device, makeAttention<HeadSize, Element, ValueSize>(*device, direction), arguments);
    };
    launch(false,
           {rows, {ofQ.data(), ofK.data(), ofV.data()}, {results.o.data(), statistics.data()}});
    results.o = storedAs<Element>(round(widened(results.o)));
    launch(true, {rows,
                  {ofQ.data(), ofK.data(), ofV.data(), results.o.data(), statistics.data(),
                   ofGradO.data()},
                  {results.gradQ.data(), results.gradK.data(), results.gradV.data()}});
    return {widened(results.o),
            statistics,
            round(widened(results.gradQ)),
            round(widened(results.gradK)),
            round(widened(results.gradV)),
            sinkTerms};
  }

  /// O of one sequence, from launches of these many queries each. The cache starts full of NaNs.
  template <int HeadSize, typename Element, int ValueSize>
  std::vector<float> generate(std::initializer_list<int64_t> launches, int threads) const {
    const auto ofQ = storedAs<Element>(q.values), ofK = storedAs<Element>(k.values),
               ofV = storedAs<Element>(v.values), ofSinks = storedAs<Element>(sinks.values);
    const int64_t capacity =
        shape.window ? CachedAttentionShape::ringCapacity(shape.window, std::max(launches)) : rows;
    auto result = storedAs<Element>(o.values);
    auto cache = storedAs<Element>(std::vector(capacity * (k.columns + v.columns), poison));
    const auto device = makeDevice(threads);
    int32_t position = 0;
    for (const int64_t queries : launches) {
      const CachedAttentionShape cached{queries,
                                        capacity,
                                        shape.heads,
                                        shape.keyHeads,
                                        HeadSize,
                                        shape.scale,
                                        q.stride,
                                        k.stride,
                                        v.stride,
                                        o.stride,
                                        sizeof(Element) == 2 ? ElementType::BF16 : ElementType::F32,
                                        ValueSize,
                                        shape.window,
                                        shape.softcap,
                                        shape.sinks};
      run(*device,
          queries == 1 ? makeDecodeAttention<HeadSize, Element, ValueSize>(*device, cached)
                       : makePrefillAttention<HeadSize, Element, ValueSize>(*device, cached),
          {queries,
           {&ofQ[q.index(position, 0)], &ofK[k.index(position, 0)], &ofV[v.index(position, 0)],
            &position, ofSinks.data()},
           {&result[o.index(position, 0)], cache.data()},
           {},
           cpuWorkspaceBytes(cached, threads)});
      position += static_cast<int32_t>(queries);
    }
    return widened(result);
  }

  int64_t rows;
  Matrix q, k, v, o, gradO, gradQ, gradK, gradV, sinks;
  AttentionShape shape;
  std::vector<int32_t> starts;
};

template <int HeadSize, int ValueSize = HeadSize>
void check(const Problem &problem) {
  SCOPED_TRACE(testing::Message() << "head size " << HeadSize << ", length " << problem.length);
  const Case test(problem, HeadSize, ValueSize);
  const Results<double> expected = test.reference();
  const Results<float> actual = test.compute<HeadSize, float, float, ValueSize>(2),
                       serial = test.compute<HeadSize, float, float, ValueSize>(1);
  // A score's rounding error grows with the score, and dK multiplies that by Q again.
  const double tolerance = 3e-6 * problem.magnitude;
  EXPECT_TRUE(isNear(actual.o, expected.o, tolerance));
  EXPECT_TRUE(isNear(actual.statistics, expected.statistics, tolerance));
  EXPECT_TRUE(isNear(actual.gradQ, expected.gradQ, tolerance));
  EXPECT_TRUE(isNear(actual.gradK, expected.gradK, tolerance * problem.magnitude));
  EXPECT_TRUE(isNear(actual.gradV, expected.gradV, tolerance));
  EXPECT_TRUE(isNear(actual.sinkTerms, expected.sinkTerms, tolerance));
  EXPECT_TRUE(haveSameBits(actual.sinkTerms, serial.sinkTerms));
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
  const Case test({.sequences = 1, .length = 600, .heads = 2, .keyHeads = 1, .sinks = true}, 40,
                  24);
  const Results<float> expected = test.compute<40, float, BFloat16, 24>(1);
  for (const int threads : {1, 2}) {
    const Results<float> actual = test.compute<40, BFloat16, BFloat16, 24>(threads);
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

TEST(Attention, WindowsEndAroundEveryEdgeOfATile) {
  for (const int window : {1, 2, 31, 32, 33, 64, 65, 256, 257, 539})
    check<24>(
        {.sequences = 1, .length = 540, .heads = 1 + window % 2, .keyHeads = 1, .window = window});
}

TEST(Attention, WindowsWithinDocuments) {
  check<24>({2, 540, 2, 2, 0.2F, 2, {1, 30, 64, 100, 400, 540 + 70}, 45});
}

TEST(Attention, SkipsTheTilesOutsideTheWindow) {
  for (const int threads : {1, 2}) {
    Case test({.sequences = 1, .length = 600, .heads = 1, .keyHeads = 1, .window = 65}, 24);
    test.v.values[test.v.index(63, 0)] = test.gradO.values[test.gradO.index(575, 0)] = poison;
    const Results<float> results = test.compute<24>(threads);
    for (int64_t row = 0; row < test.rows; ++row) {
      ASSERT_EQ(std::isnan(results.o[test.o.index(row, 0)]), row >= 32 && row < 128) << row;
      ASSERT_EQ(std::isnan(results.gradV[test.gradV.index(row, 0)]), row >= 448 && row < 576)
          << row;
    }
  }
}

TEST(Attention, CappedScores) {
  check<24>({.sequences = 2, .length = 100, .heads = 2, .keyHeads = 2, .softcap = 1.5F});
  check<24>(
      {.sequences = 1, .length = 100, .heads = 1, .keyHeads = 1, .magnitude = 100, .softcap = 30});
}

TEST(Attention, Sinks) {
  check<7>({.sequences = 2, .length = 70, .heads = 4, .keyHeads = 2, .sinks = true});
}

TEST(Attention, EveryOptionWithNarrowerValues) {
  check<40, 24>({2, 300, 4, 2, 0.2F, 2, {5, 170, 420}, 70, 2, true, 0.07F});
  check<40, 24>({1, 540, 2, 1, 0, 2, {}, 0, 0, true, 0.21F});
}

TEST(Attention, ScoresBeyondTheRangeOfExp) { check<24>({1, 200, 2, 2, 0, 100}); }

/// Single queries fall around the edges of a part, and chunks start inside tiles.
template <int HeadSize, typename Element = float, int ValueSize = HeadSize>
void checkCache(const Problem &problem = {1, 600, 4, 2},
                std::initializer_list<int64_t> launches = {1, 1, 61, 64, 1, 1, 1, 300, 1, 168, 1}) {
  Case test(problem, HeadSize, ValueSize);
  for (Matrix *matrix : {&test.q, &test.k, &test.v})
    matrix->roundTo<Element>();
  const auto generate = [&](int threads) {
    return test.generate<HeadSize, Element, ValueSize>(launches, threads);
  };
  const std::vector<float> actual = generate(2);
  EXPECT_TRUE(isNear(actual, test.reference().o, 3e-6 * problem.magnitude,
                     sizeof(Element) == 2 ? oneRounding : 0));
  EXPECT_TRUE(haveSameBits(actual, generate(1)));
}

TEST(AttentionCache, AnyHeadSize) {
  checkCache<7>();
  checkCache<24>();
}
TEST(AttentionCache, InBf16) { checkCache<24, BFloat16>(); }
TEST(AttentionCache, ScoresBeyondTheRangeOfExp) { checkCache<24>({1, 600, 4, 2, 0, 100}); }

// The first two windows fill their rings exactly.
TEST(AttentionCache, RingsTurnSeveralTimes) {
  for (const int window : {65, 193, 1, 130})
    checkCache<24>({.sequences = 1, .length = 600, .heads = 2, .keyHeads = 1, .window = window},
                   {1, 61, 64, 1, 1, 1, 64, 62, 1, 1, 64, 64, 64, 1, 64, 64, 21, 1});
}

TEST(AttentionCache, EveryOptionWithNarrowerValues) {
  checkCache<40, BFloat16, 24>({1, 600, 4, 2, 0, 2, {}, 70, 2, true, 0.3F});
}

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
