// Every form of a GEMM with an epilogue, against float64. The sizes leave partly filled tiles.
#include "runtime/cuda/FusedMatmulKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

/// Lets an epilogue's body serve as a kernel of its own, for the unfused form.
template <typename Epilogue, typename T>
struct WholeRows : Team<Epilogue::shape.columns, 32, 8> {
  using Base = Team<Epilogue::shape.columns, 32, 8>;

  template <typename Lanes>
  GPTC_DEVICE auto product(int64_t row, Lanes lanes, int part) const {
    return lanes.load(stored + (row * Epilogue::shape.parts + part) * Epilogue::shape.columns);
  }
  GPTC_DEVICE auto sum(int64_t, int) const { return Base::sum(); }
  GPTC_DEVICE auto max(int64_t, int) const { return Base::max(); }
  GPTC_DEVICE float expect(int64_t, float actual, float) const { return actual; }

  const T *stored;
};

template <typename Epilogue, typename T, typename... Others>
__global__ void runOnWholeRows(Rows rows, const T *product, Others... others) {
  using Whole = WholeRows<Epilogue, T>;
  Epilogue::run(Whole{typename Whole::Base(rows), product}, product, others...);
}

/// The first half of the product times the second.
struct Gated {
  static constexpr EpilogueShape shape{200, 2, 0, true, false, false};

  template <typename Team>
  static GPTC_DEVICE void run(const Team &team, const BFloat16 *, BFloat16 *out) {
    for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
      team.sweep([&](auto lanes) {
        const auto gated = team.product(row, lanes, 0) * team.product(row, lanes, 1);
        return [=] { lanes.store(out + row * shape.columns, gated); };
      });
  }
};

struct Gelu {
  static constexpr EpilogueShape shape{72, 1, 0, true, false, false, /*isTanhGelu=*/true};

  template <typename Team>
  static GPTC_DEVICE void run(const Team &team, const BFloat16 *, BFloat16 *out) {
    for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
      team.sweep([&](auto lanes) {
        const auto x = team.product(row, lanes, 0);
        const auto step =
            math::tanh(x * (x * x * lanes.splat(0.0356774F) + lanes.splat(0.7978846F)));
        lanes.store(out + row * shape.columns, x * lanes.splat(0.5F) * (step + lanes.splat(1.0F)));
      });
  }
};

/// The product times another matrix and a number, and that result's sum over the rows.
struct Scaled {
  static constexpr EpilogueShape shape{264, 1, 0, false, false, false};

  template <typename Team>
  static GPTC_DEVICE void run(const Team &team, const Float16 *, const Float16 *in, Float16 *out,
                              float factor) {
    auto total = team.columnSum(0);
    for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
      team.sweep([&](auto lanes) {
        const auto scaled = team.product(row, lanes, 0) * lanes.load(in + row * shape.columns) *
                            lanes.splat(factor);
        total.add(lanes, scaled);
        return [=] { lanes.store(out + row * shape.columns, scaled); };
      });
    total.finish();
  }
};

/// exp(product - shift) without the target's column, and the total of each row's log-sum-exp.
struct Shifted {
  static constexpr EpilogueShape shape{392, 1, 2, false, true, true};

  template <typename Team>
  static GPTC_DEVICE void run(const Team &team, const BFloat16 *, const int32_t *targets,
                              const float *guesses, BFloat16 *out) {
    auto total = team.scalarSum(0);
    for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {
      const int32_t target = loadScalar(targets + row);
      const float guess = loadScalar(guesses + row);
      const auto others = [&](auto lanes) {
        return math::select(lanes.isColumn(target), lanes.splat(-INFINITY),
                            team.product(row, lanes, 0));
      };
      auto largest = team.max(row, 0);
      team.sweep(target, [&](auto lanes) { largest.add(lanes, others(lanes)); });
      const float top = largest.finish();
      const float shift = team.expect(row, top - guess > 40 ? top : guess, guess);
      auto sum = team.sum(row, 1);
      team.sweep(target, [&](auto lanes) {
        const auto exponentials = math::fastExp(others(lanes) - lanes.splat(shift));
        sum.add(lanes, exponentials);
        return [=] { lanes.store(out + row * shape.columns, exponentials); };
      });
      total.add(math::log(sum.finish()) + shift);
    }
    total.finish();
  }
};

class EpilogueTest : public DeviceFixture {
protected:
  void SetUp() override {
    if (builtSm < 80)
      GTEST_SKIP() << "fused epilogues need sm_80";
  }

  /// Draws A, B and the bias as multiples of 1/4, whose product is exact in both 16-bit types.
  template <typename T>
  void multiply(const EpilogueShape &epilogue, bool transposeB, bool bias) {
    const int64_t n = epilogue.columns * epilogue.parts;
    shape = {m,
             n,
             k,
             false,
             transposeB,
             k,
             transposeB ? k : n,
             n,
             bias,
             false,
             elementTypeOf<T>,
             elementTypeOf<T>};
    const auto draw = [&](int64_t count) {
      std::vector<float> values(count);
      for (float &value : values)
        value = static_cast<float>(std::uniform_int_distribution(-1, 1)(generator)) / 4;
      return values;
    };
    const std::vector<float> a = draw(m * k), b = draw(k * n), row = draw(n);
    product.assign(m * n, 0);
    for (int64_t i = 0; i < m * n; ++i) {
      product[i] = bias ? row[i % n] : 0;
      for (int64_t j = 0; j < k; ++j)
        product[i] += a[i / n * k + j] * b[transposeB ? i % n * k + j : j * n + i % n];
    }
    inputs = {uploadAs<T>(a), uploadAs<T>(b)};
    if (bias)
      inputs.push_back(uploadAs<T>(row));
  }

  /// Calls `check(run)` for the unfused form and each fused one. `run(outputs)` runs that form.
  template <typename Epilogue, typename T, bool TransposeB, typename... Others, typename Check>
  void forEachForm(std::initializer_list<RowSum> sums, Check check, float immediate = 0) {
    const auto kernel =
        makeFusedMatmul<runOnWholeRows<Epilogue, T, Others...>, WholeRows<Epilogue, T>, Epilogue, T,
                        TransposeB, true>(*device, shape, "test", sums, {});
    void *const some[] = {allocate<T>(m * shape.n), allocate<T>(m * shape.n)};
    const auto bits = std::bit_cast<uint32_t>(immediate);
    Call call{m, inputs.data(), some, device->allocate(32 << 20), &bits};
    const Trial trial = *dynamic_cast<ChoosingKernel &>(*kernel).trialFor(call);
    int fused = 0;
    for (int number = 0; number < std::ssize(trial.candidates); ++number) {
      call.outputs = some;
      const std::unique_ptr<Kernel> form = trial.candidates[number]();
      const bool isFused = form->describe().find("fused") != std::string::npos;
      fused += isFused;
      SCOPED_TRACE(form->describe());
      if (isFused || number == trial.fallback)
        check([&](const std::vector<void *> &outputs) {
          call.outputs = outputs.data();
          form->run(call);
        });
    }
#ifdef GPTC_WITH_CUTLASS
    EXPECT_EQ(fused, 2 + Epilogue::shape.isTanhGelu);
#else
    EXPECT_EQ(fused, 1 + Epilogue::shape.isTanhGelu);
#endif
  }

  /// On a GPU, there are enough tiles for each block to take several.
  static constexpr int64_t m = emulated ? 139 : 20011, k = emulated ? 40 : 136;
  MatmulShape shape{};
  std::vector<double> product;
  std::vector<const void *> inputs;
};

TEST_F(EpilogueTest, PairsTwoPartsAndKeepsTheProduct) {
  multiply<BFloat16>(Gated::shape, /*transposeB=*/true, /*bias=*/true);
  constexpr int64_t columns = Gated::shape.columns;
  std::vector<double> expected(m * columns);
  for (int64_t i = 0; i < m * columns; ++i)
    expected[i] = product[i + i / columns * columns] * product[i + (i / columns + 1) * columns];
  forEachForm<Gated, BFloat16, true, BFloat16 *>({}, [&](auto runForm) {
    auto *kept = allocate<BFloat16>(m * shape.n), *gated = allocate<BFloat16>(m * columns);
    runForm({kept, gated});
    expectClose(downloadFloats(kept, m * shape.n), product, 0);
    expectClose(downloadFloats(gated, m * columns), expected, roundingOf<BFloat16>);
  });
}

TEST_F(EpilogueTest, TheLibraryHasATanhGeluOfItsOwn) {
  multiply<BFloat16>(Gelu::shape, /*transposeB=*/true, /*bias=*/true);
  std::vector<double> expected = product;
  for (double &x : expected)
    x *= (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
  forEachForm<Gelu, BFloat16, true, BFloat16 *>({}, [&](auto runForm) {
    auto *kept = allocate<BFloat16>(m * shape.n), *activated = allocate<BFloat16>(m * shape.n);
    runForm({kept, activated});
    expectClose(downloadFloats(kept, m * shape.n), product, 0);
    expectClose(downloadFloats(activated, m * shape.n), expected, roundingOf<BFloat16>);
  });
}

TEST_F(EpilogueTest, ReadsAnotherMatrixAndSumsTheRows) {
  multiply<Float16>(Scaled::shape, /*transposeB=*/false, /*bias=*/false);
  const std::vector<float> other = randomFloats<Float16>(m * shape.n);
  inputs.push_back(uploadAs<Float16>(other));
  std::vector<double> expected(m * shape.n), totals(shape.n, 1);
  for (int64_t i = 0; i < m * shape.n; ++i)
    totals[i % shape.n] += expected[i] = product[i] * other[i] / 2;
  forEachForm<Scaled, Float16, false, const Float16 *, Float16 *, float>(
      {{shape.n, true}},
      [&](auto runForm) {
        auto *inPlace = allocate<Float16>(m * shape.n);
        float *sums = upload(std::vector<float>(shape.n, 1));
        runForm({inPlace, inPlace, sums});
        expectClose(downloadFloats(inPlace, m * shape.n), expected, roundingOf<Float16>);
        expectClose(download(sums, shape.n), totals, 1e-4);
      },
      0.5F);
}

TEST_F(EpilogueTest, RunsAgainAfterAWrongGuess) {
  multiply<BFloat16>(Shifted::shape, /*transposeB=*/true, /*bias=*/false);
  std::vector<int32_t> targets(m);
  for (int64_t row = 0; row < m; ++row)
    targets[row] = static_cast<int32_t>(row * 37 % (shape.n + 1) - 1);
  inputs.push_back(upload(targets));
  for (const float lastGuess : {-200.0F, -3.0F}) {
    std::vector<float> guesses = randomFloats(m);
    guesses.back() = lastGuess;
    inputs.resize(3);
    inputs.push_back(upload(guesses));
    std::vector<double> expected = product, total{0};
    for (int64_t row = 0; row < m; ++row) {
      const std::span logits(&expected[row * shape.n], shape.n);
      if (targets[row] >= 0)
        logits[targets[row]] = -INFINITY;
      const double shift = guesses[row] < -100 ? std::ranges::max(logits) : guesses[row];
      double sum = 0;
      for (double &each : logits)
        sum += each = std::exp(each - shift);
      total[0] += std::log(sum) + shift;
    }
    forEachForm<Shifted, BFloat16, true, const int32_t *, const float *, BFloat16 *>(
        {{1, false}}, [&](auto runForm) {
          auto *inPlace = allocate<BFloat16>(m * shape.n);
          float *sum = allocate(1);
          runForm({inPlace, inPlace, sum});
          expectClose(downloadFloats(inPlace, m * shape.n), expected, roundingOf<BFloat16>);
          expectClose(download(sum, 1), total, 1e-5);
        });
  }
}

} // namespace
} // namespace gptc::cuda
