// The sort against std::sort, and the grouped kernels against loops in double precision.
#include "runtime/cuda/GroupedMatmulKernels.h"
#include "runtime/cuda/GroupedSumKernels.h"
#include "runtime/cuda/SortKernels.h"
#include "runtime/trial/TrialJudge.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <numeric>

namespace gptc::cuda {
namespace {

using Counts = std::vector<int32_t>;
using Form = GroupedMatmulShape::Form;
using testing::HasSubstr;

class SortTest : public DeviceFixture {
protected:
  /// Ids are drawn from `lowest` to `highest`, and the two at the ends are far outside.
  void check(const SortShape &shape, int32_t rows, int32_t lowest, int32_t highest) {
    std::vector<int32_t> ids(rows), choices(rows);
    for (int32_t &id : ids)
      id = std::uniform_int_distribution(lowest, highest)(generator);
    ids.front() = INT32_MAX;
    ids.back() = INT32_MIN;
    const auto expertOf = [&](int32_t choice) {
      return std::clamp<int64_t>(ids[choice], 0, shape.experts - 1);
    };
    std::iota(choices.begin(), choices.end(), 0);
    std::sort(choices.begin(), choices.end(), [&](int32_t a, int32_t b) {
      return std::pair{expertOf(a), a} < std::pair{expertOf(b), b};
    });
    std::vector<int32_t> expected(3 * rows), expectedCounts(shape.experts);
    for (int32_t row = 0; row < rows; ++row) {
      expected[3 * choices[row]] = row;
      expected[3 * row + 1] = choices[row];
      expected[3 * row + 2] = choices[row] / shape.choices;
      ++expectedCounts[expertOf(row)];
    }

    for (const int seed : {1, 2}) {
      restart(seed);
      auto *order = allocate<int32_t>(3 * rows), *counts = allocate<int32_t>(shape.experts);
      run(*makeSort(*device, shape), rows, {upload(ids)}, {order, counts},
          cudaWorkspaceBytes(shape, rows));
      EXPECT_TRUE(download(order, 3 * rows) == expected);
      EXPECT_EQ(download(counts, shape.experts), expectedCounts);
    }
  }
};

TEST_F(SortTest, OneChoice) { check({1, 1}, 1, 0, 0); }
TEST_F(SortTest, StrayIdsCountAsTheNearest) { check({5, 3}, 2403, -2, 6); }
TEST_F(SortTest, OneExpertThroughout) { check({3, 2}, 2 * cudaSortPiece, 1, 1); }
TEST_F(SortTest, TheMostExperts) { check({maxExperts, 2}, 1500, 0, maxExperts); }
TEST_F(SortTest, MorePiecesThanThreads) { check({3, 1}, 257 * cudaSortPiece + 5, 0, 2); }

std::vector<int64_t> expertOfEachRow(const Counts &counts) {
  std::vector<int64_t> experts;
  for (size_t expert = 0; expert < counts.size(); ++expert)
    experts.insert(experts.end(), counts[expert], expert);
  return experts;
}

/// More experts than a warp has lanes, most of them with few rows or none.
Counts manyExperts() {
  Counts counts(70);
  for (int expert = 2; expert < 70; expert += 11)
    counts[expert] = counts[expert - 1] = expert % 5 + 1;
  return counts;
}

struct Product {
  Counts counts;
  int64_t outputs, inputs, gap;
  bool extra;     ///< The bias, or accumulation, if the form has either.
  int offset = 0; ///< Of the second operand.
};

/// X, Y and W, and what one of them should become.
struct Operands {
  std::vector<float> x, y, w, bias;

  std::vector<double> expected(const GroupedMatmulShape &shape, const Counts &counts) const {
    const bool forward = shape.form == Form::Forward, ofX = shape.form == Form::InputGradient;
    const std::vector<float> &before = forward ? y : ofX ? x : w;
    std::vector<double> result(before.begin(), before.end());
    if (!forward && !ofX && !shape.accumulate)
      result.assign(result.size(), 0);
    int64_t row = 0;
    for (const int64_t expert : expertOfEachRow(counts)) {
      const int64_t atX = row * shape.strideX, atY = row++ * shape.strideY;
      if (ofX)
        std::fill_n(&result[atX], shape.inputs, 0);
      for (int64_t o = 0, own = expert * shape.outputs; o < shape.outputs; ++o, ++own) {
        if (forward)
          result[atY + o] = shape.bias ? bias[own] : 0;
        for (int64_t i = 0, atW = own * shape.inputs; i < shape.inputs; ++i)
          if (forward)
            result[atY + o] += double{x[atX + i]} * w[atW + i];
          else if (ofX)
            result[atX + i] += double{y[atY + o]} * w[atW + i];
          else
            result[atW + i] += double{y[atY + o]} * x[atX + i];
      }
    }
    return result;
  }
};

class GroupedMatmulTest : public DeviceFixture {
protected:
  template <Form Of, typename T>
  static GroupedMatmulShape shapeOf(const Product &product) {
    return {.form = Of,
            .experts = std::ssize(product.counts),
            .outputs = product.outputs,
            .inputs = product.inputs,
            .strideX = product.inputs + product.gap,
            .strideY = product.outputs + 2 * product.gap,
            .bias = product.extra && Of == Form::Forward,
            .accumulate = product.extra && Of == Form::WeightGradient,
            .type = elementTypeOf<T>};
  }

  /// Tries every size of tile, since a product large enough to be given the largest is too slow to
  /// emulate. The result's gaps must stay as they were.
  template <Form Of, typename T, int Sm>
  void checkForm(const Product &product, const char *words) {
    constexpr bool forward = Of == Form::Forward, ofWeights = Of == Form::WeightGradient;
    using Result = std::conditional_t<ofWeights, float, T>;
    const GroupedMatmulShape shape = shapeOf<Of, T>(product);
    const int64_t rows = std::reduce(product.counts.begin(), product.counts.end());
    const Operands given{randomFloats<T>(rows * shape.strideX),
                         randomFloats<T>(rows * shape.strideY),
                         randomFloats<T>(shape.experts * shape.outputs * shape.inputs),
                         randomFloats<T>(shape.experts * shape.outputs)};
    const std::vector<double> expected = given.expected(shape, product.counts);

    const int64_t workspace = CudaRowPieces(shape, rows).bytes;
    const GroupedMatmulEntries all = groupedMatmulEntries<Of, T, Sm>();
    std::vector<float> first;
    for (size_t size = 0; size < std::max<size_t>(all.tensorCores.size(), 2); ++size) {
      SCOPED_TRACE(testing::Message() << "form " << static_cast<int>(Of) << ", size " << size);
      restart(static_cast<int>(size) + 1);
      GroupedMatmulEntries entries = all;
      if (!all.tensorCores.empty())
        entries.tensorCores = {all.tensorCores[size]};
      std::vector<const void *> inputs{uploadAs<T>(forward ? given.x : given.y),
                                       uploadAs<T>(ofWeights ? given.x : given.w, product.offset),
                                       upload(product.counts)};
      if (shape.bias)
        inputs.push_back(uploadAs<T>(given.bias, 1));
      Result *result = uploadAs<Result>(forward ? given.y : ofWeights ? given.w : given.x);
      const auto kernel = createGroupedMatmul(*device, shape, entries);
      run(*kernel, rows, inputs, std::vector<void *>{result}, workspace);
      EXPECT_THAT(kernel->describe(), HasSubstr(sizeof(T) == 2 && Sm < 80 ? "below sm_80" : words));

      const std::vector<float> actual = downloadFloats(result, std::ssize(expected));
      expectClose(actual, expected, roundingOf<Result> + 2e-5);
      if (size == 0)
        first = actual;
      EXPECT_TRUE(actual == first) << "the results depend on the tile, or on the order of threads";
#ifdef GPTC_WITH_CUTLASS
      if constexpr (sizeof(T) == 2) {
        void *const outputs[] = {uploadAs<Result>(forward     ? given.y
                                                  : ofWeights ? given.w
                                                              : given.x)};
        const Call call{rows, inputs.data(), outputs,
                        workspace ? device->allocate(workspace) : nullptr, nullptr};
        const auto both = makeGroupedMatmulWithCutlass<Of, T>(*device, shape);
        if (const auto trial = dynamic_cast<ChoosingKernel &>(*both).trialFor(call)) {
          trial->candidates.front()()->run(call);
          expectClose(downloadFloats(static_cast<Result *>(outputs[0]), std::ssize(expected)),
                      expected, roundingOf<Result> + 2e-5);
        }
      }
#endif
    }
  }

  template <typename T, int Sm = builtSm>
  void check(const Product &product, const char *words) {
    checkForm<Form::Forward, T, Sm>(product, words);
    checkForm<Form::InputGradient, T, Sm>(product, words);
    checkForm<Form::WeightGradient, T, Sm>(product, words);
  }

  /// What a weight gradient of this size would take, which needs no operands.
  std::string tilesFor(int experts, int64_t outputs, int64_t inputs) {
    const auto kernel = makeGroupedMatmul<Form::WeightGradient, BFloat16>(
        *device,
        shapeOf<Form::WeightGradient, BFloat16>({Counts(experts), outputs, inputs, 0, {}}));
    void *const operands[3] = {};
    kernel->prepare({1 << 20, operands, operands, nullptr, nullptr});
    return kernel->describe();
  }
};

constexpr const char *fast = "on tensor cores";

TEST_F(GroupedMatmulTest, RaggedTiles) {
  check<BFloat16>({{0, 131, 1, 0}, 136, 152, 8, true}, fast);
}
TEST_F(GroupedMatmulTest, OneRow) { check<Float16>({{1}, 8, 8, 0, true}, fast); }
TEST_F(GroupedMatmulTest, ManyExperts) { check<Float16>({manyExperts(), 16, 8, 0, false}, fast); }

TEST_F(GroupedMatmulTest, SumsLongerThanTheRing) {
  check<Float16>({{0, 256, 0}, 24, 232, 0, false}, fast);
  check<BFloat16>({{5}, 232, 24, 16, false}, fast);
}

TEST_F(GroupedMatmulTest, CrowdedExpertsAreSummedInPieces) {
  // Pieces have 256 rows. Two crowded experts share a lane of the scan, and one ends with a piece.
  Counts counts = manyExperts();
  counts[3] = 600;
  counts[4] = 257;
  counts[69] = 512;
  checkForm<Form::WeightGradient, BFloat16, builtSm>({counts, 16, 40, 8, true}, fast);
  checkForm<Form::WeightGradient, float, builtSm>({{0, 700, 5, 0}, 67, 5, 1, false}, "fp32");
}

/// In place of a product, writes each block's rows over the second operand.
__global__ void countRows(GroupedMatmulArguments arguments) {
  const GroupedTile<Form::WeightGradient, float, 64> tile(arguments);
  if (threadIdx.x == 0)
    storeGlobal(static_cast<float *>(const_cast<void *>(arguments.b)) + blockIdx.x,
                tile.idle() ? 0.0F : static_cast<float>(tile.depth));
}

TEST_F(GroupedMatmulTest, ACrowdedExpertIsSpreadOverBlocks) {
  constexpr int experts = 32, even = 1024, rows = experts * even;
  const auto mostRowsOfABlock = [&](const Counts &counts) {
    const auto shape = shapeOf<Form::WeightGradient, float>({counts, 1, 1, 0, false});
    GroupedMatmulEntries entries = groupedMatmulEntries<Form::WeightGradient, float>();
    entries.plain = {kernelEntry<countRows>(), 64, warpThreads, 0};
    const std::vector<float> zeros(rows);
    float *ofBlocks = upload(zeros);
    const void *const inputs[] = {upload(zeros), ofBlocks, upload(counts)};
    void *const outputs[] = {upload(zeros)};
    const Call call{rows, inputs, outputs, upload(zeros), nullptr};
    const auto kernel = createGroupedMatmul(*device, shape, entries);
    kernel->prepare(call);
    kernel->run(call);
    const std::vector<float> counted = download(ofBlocks, rows);
    EXPECT_EQ(std::reduce(counted.begin(), counted.end()), rows);
    return std::ranges::max(counted);
  };
  EXPECT_EQ(mostRowsOfABlock(Counts(experts, even)), even);
  Counts crowded(experts, 1);
  crowded[7] = rows - (experts - 1);
  EXPECT_EQ(mostRowsOfABlock(crowded), even * 5 / 4);
}

/// A persistent kernel that does nothing, as a candidate that is wrong.
__global__ void idle(OperandBytes, GroupedMatmulArguments, int) {}

TEST_F(GroupedMatmulTest, AWrongPersistentKernelLosesTheTrial) {
  emulate(90);
  const GroupedMatmulShape shape = shapeOf<Form::Forward, Float16>({Counts(4), 16, 24, 8, true});
  const auto kernel = preferPersistent(
      *device, shape, groupedMatmulEntries<Form::Forward, Float16>(),
      {kernelEntry<idle>().address, 128, 32, 0, 2, [](auto &, auto &, OperandBytes &) {}});
  const void *const inputs[] = {allocate(40 * 32), allocate(64 * 24), allocate(4), allocate(64)};
  void *const outputs[] = {allocate(40 * 32)};
  const Call call{40, inputs, outputs, nullptr, nullptr};
  const Trial trial = dynamic_cast<ChoosingKernel &>(*kernel).trialFor(call).value();
  TrialResults results;
  results.verdicts[trial.problem] = judgeTrial(*device, trial, call, {});
  device->trials = &results;
  kernel->prepare(call);
  EXPECT_THAT(kernel->describe(), HasSubstr("grouped tiles"));
  EXPECT_THAT(kernel->describe(), HasSubstr("; not CUTLASS: it "));
}

TEST_F(GroupedMatmulTest, Fp32TakesPlainTiles) {
  check<float>({{0, 70, 1, 0, 64}, 67, 81, 3, true}, "fp32");
  check<float>({manyExperts(), 1, 5, 0, false}, "fp32");
  check<float>({{0, 200, 0}, 8, 16, 0, false}, "fp32");
}

TEST_F(GroupedMatmulTest, UnalignedHalvesTakePlainTiles) {
  check<BFloat16>({{9, 0, 3}, 19, 16, 0, true}, "aligned");
  check<BFloat16>({{9, 0, 3}, 16, 16, 4, false}, "aligned");
  check<Float16>({{9, 0, 3}, 16, 16, 0, true, 4}, "aligned");
}

TEST_F(GroupedMatmulTest, OlderGpusTakePlainTiles) {
  emulate(70);
  check<Float16, 70>({{9, 0, 3}, 16, 16, 0, true}, "below sm_80");
}

TEST_F(GroupedMatmulTest, FewOrNarrowMatricesTakeSmallerTiles) {
  if (builtSm < 80)
    GTEST_SKIP() << "needs sm_80";
  EXPECT_THAT(tilesFor(8, 1024, 256), HasSubstr("of 128")); // 8 · 8 · 2 blocks.
  EXPECT_THAT(tilesFor(8, 512, 256), HasSubstr("of 64"));   // 8 · 8 · 4.
  EXPECT_THAT(tilesFor(8, 256, 128), HasSubstr("of 32"));   // 8 · 8 · 4.
  EXPECT_THAT(tilesFor(256, 1024, 64), HasSubstr("of 64"));
}

class GroupedSumTest : public DeviceFixture {
protected:
  template <typename T = float>
  void check(const Counts &counts, int64_t columns, int64_t gap, bool accumulate, int offset = 0) {
    const std::vector<int64_t> expertOf = expertOfEachRow(counts);
    const int64_t rows = std::ssize(expertOf), size = std::ssize(counts) * columns;
    const GroupedSumShape shape{std::ssize(counts), columns, columns + gap, accumulate,
                                elementTypeOf<T>};
    const std::vector<float> values = randomFloats<T>(rows * shape.stride);
    std::vector<double> expected(size, accumulate ? 2 : 0);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        expected[expertOf[row] * columns + column] += values[row * shape.stride + column];
    const auto compute = [&] {
      float *sums = upload(std::vector<float>(size, accumulate ? 2 : NAN), 1);
      run(*makeGroupedSum<T>(*device, shape), rows, {uploadAs<T>(values, offset), upload(counts)},
          {sums});
      return download(sums, size);
    };
    expectClose(underTwoSeeds(compute), expected, 5e-6);
  }
};

TEST_F(GroupedSumTest, RaggedStrips) { check({0, 300, 1, 0, 17}, 67, 3, false); }
TEST_F(GroupedSumTest, ManyExperts) { check(manyExperts(), 1, 0, true); }
TEST_F(GroupedSumTest, UnalignedHalves) { check<Float16>({40, 3}, 16, 0, true, 1); }

TEST_F(GroupedSumTest, AlignedRowsTakeWideAccesses) {
  check({0, 300, 0}, 36, 4, true);
  check<BFloat16>({150, 0, 7}, 72, 8, false);
}

} // namespace
} // namespace gptc::cuda
