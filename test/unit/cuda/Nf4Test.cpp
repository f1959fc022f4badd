// Expanding packed rows, against the host.
#include "runtime/cuda/DequantizeKernels.h"
#include "support/tensors/Nf4Matrix.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

class Nf4Test : public DeviceFixture {
protected:
  /// Packs `part` of a matrix with rows of `width`, and expands `columns` of it from `first` on.
  template <typename T>
  void check(int64_t width, const Rectangle &part, int first, int columns, bool doubly) {
    const std::vector<float> values = randomFloats((part.row + part.rows) * width);
    const auto read = [&](const Rectangle &band, std::span<float> into) {
      std::copy_n(&values[band.row * width], band.size(), into.begin());
    };
    const auto matrix = Nf4Matrix::quantize(part.row + part.rows, width, read, doubly, "random");
    const DequantizeShape shape{static_cast<int>(part.columns), first, columns, doubly,
                                elementTypeOf<T>};
    std::vector<uint32_t> words(part.rows * shape.row().words());
    matrix.pack(part, words);
    T *weights = allocate<T>(part.rows * columns);
    run(*makeDequantize<T>(*device, shape), part.rows, {upload(words)},
        std::vector<void *>{weights});

    std::vector<float> expected(part.rows * columns);
    matrix.expand({part.row, part.rows, part.column + first, columns}, expected);
    for (float &each : expected)
      each = fromStored(toStored<T>(each));
    EXPECT_TRUE(downloadFloats(weights, part.rows * columns) == expected);
  }
};

TEST_F(Nf4Test, ExpandsWholeWordsAcrossBlocksAndGroups) {
  check<BFloat16>(2096, {3, 19, 1048, 1048}, 0, 1048, true);
  check<Float16>(576, {0, 41, 0, 576}, 192, 128, false);
  check<float>(40000, {1, 2, 0, 40000}, 64, 39000, true);
}

TEST_F(Nf4Test, ExpandsRowsThatStartAnywhere) {
  check<float>(1001, {5, 21, 333, 333}, 0, 333, true);
  check<BFloat16>(70, {0, 9, 35, 35}, 3, 29, false);
}

} // namespace
} // namespace gptc::cuda
