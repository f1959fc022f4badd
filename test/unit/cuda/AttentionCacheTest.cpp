// Attention over a key-value cache, against attention over the whole sequence in double precision.
#include "runtime/cuda/CachedAttentionKernels.h"
#include "test/unit/cuda/AttentionFixture.h"

#include <numeric>

namespace gptc::cuda {
namespace {

class AttentionCacheTest : public DeviceFixture {
protected:
  /// Each launch takes the next of `launches` tokens. The cache starts full of NaNs.
  template <int HeadSize, typename T, typename Options = AttentionOptions<HeadSize>>
  void check(int64_t heads, int64_t keyHeads, const std::vector<int64_t> &launches,
             int32_t window = 0) {
    const int64_t length = std::reduce(launches.begin(), launches.end());
    const int64_t capacity =
        window ? CachedAttentionShape::ringCapacity(window, std::ranges::max(launches)) : length;
    const int64_t cached = keyHeads * (HeadSize + Options::valueSize);
    const int64_t width = heads * Options::valueSize, packed = heads * HeadSize + cached;
    CachedAttentionShape shape{length,
                               capacity,
                               heads,
                               keyHeads,
                               HeadSize,
                               4 / std::sqrt(float{HeadSize}),
                               packed,
                               packed,
                               packed,
                               width,
                               elementTypeOf<T>,
                               Options::valueSize,
                               window,
                               Options::softcap ? 2.0F : 0,
                               Options::sinks};
    const Problem problem{shape.tiled(keyHeads),
                          1,
                          randomFloats<T>(length * packed),
                          std::vector<float>(length * width),
                          std::vector<int32_t>(length),
                          randomFloats<T>(heads)};
    const std::vector<float> actual = underTwoSeeds([&] {
      const T *qkv = uploadAs<T>(problem.qkv), *sinks = uploadAs<T>(problem.sinks);
      T *o = allocate<T>(length * width);
      T *cache = uploadAs<T>(std::vector<float>(capacity * cached, NAN));
      int32_t position = 0;
      for (const int64_t queries : launches) {
        shape.queries = queries;
        const T *q = qkv + position * packed;
        run(*make<HeadSize, T, Options>(shape), queries,
            {q, q + problem.offsetK(), q + problem.offsetV(), upload(std::vector{position}), sinks},
            {o + position * width, cache}, shape.resultBytes());
        position += static_cast<int32_t>(queries);
      }
      return downloadFloats(o, length * width);
    });
    expectClose(actual, Reference(problem).o, 1e-5 + 3 * roundingOf<T>);
  }

private:
  template <int HeadSize, typename T, typename Options>
  std::unique_ptr<Kernel> make(const CachedAttentionShape &shape) {
    if (shape.queries == 1)
      return makeDecodeAttention<HeadSize, T, Options>(*device, shape);
    if constexpr (sizeof(T) == 2)
      return makeFlashPrefillAttention<HeadSize, T, Options>(*device, shape);
    else
      return makePrefillAttention<HeadSize, T, Options>(*device, shape);
  }
};

// Single queries fall around the edges of a part, and chunks start inside tiles.
const std::vector<int64_t> mixedLaunches{1, 1, 61, 64, 1, 1, 1, 140, 1};

TEST_F(AttentionCacheTest, PlainTiles) { check<7, float>(4, 2, mixedLaunches); }
TEST_F(AttentionCacheTest, FlashTiles) { check<24, BFloat16>(4, 2, mixedLaunches); }
TEST_F(AttentionCacheTest, HeadsWiderThanABlock) { check<256, Float16>(1, 1, {1, 20, 1}); }
TEST_F(AttentionCacheTest, HeadsOfThreeWarps) { check<96, float>(2, 1, {20, 1}); }

// A window of 65 fills its ring exactly, and one of 130 reaches into three parts.
const std::vector<int64_t> turningLaunches{1, 61, 64, 1, 1, 1, 64, 62, 1, 1, 64, 1};

TEST_F(AttentionCacheTest, PlainTilesOverARing) {
  check<40, float, WithEverything<24>>(2, 1, turningLaunches, 130);
}
TEST_F(AttentionCacheTest, FlashTilesOverARing) {
  check<40, Float16, WithEverything<24>>(4, 2, turningLaunches, 65);
}

} // namespace
} // namespace gptc::cuda
