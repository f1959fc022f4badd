// Attention over a key-value cache, against attention over the whole sequence in double precision.
#include "runtime/cuda/CachedAttentionKernels.h"
#include "test/unit/cuda/AttentionFixture.h"

#include <numeric>

namespace gptc::cuda {
namespace {

class AttentionCacheTest : public DeviceFixture {
protected:
  /// Each launch takes the next of `launches` tokens. The cache starts full of NaNs.
  template <int HeadSize, typename T>
  void check(int64_t heads, int64_t keyHeads, const std::vector<int64_t> &launches) {
    const int64_t length = std::reduce(launches.begin(), launches.end());
    const int64_t width = heads * HeadSize, packed = width + 2 * keyHeads * HeadSize;
    const float scale = 4 / std::sqrt(float{HeadSize});
    const Problem problem{
        {length, heads, keyHeads, HeadSize, scale, 0, false, packed, packed, packed, width},
        1,
        randomFloats<T>(length * packed),
        std::vector<float>(length * width),
        std::vector<int32_t>(length)};
    const std::vector<float> actual = underTwoSeeds([&] {
      const T *qkv = uploadAs<T>(problem.qkv);
      T *o = allocate<T>(length * width);
      T *cache = uploadAs<T>(std::vector<float>(2 * length * keyHeads * HeadSize, NAN));
      int32_t position = 0;
      for (const int64_t queries : launches) {
        const CachedAttentionShape shape{queries, length, heads,  keyHeads, HeadSize,        scale,
                                         packed,  packed, packed, width,    elementTypeOf<T>};
        const T *q = qkv + position * packed;
        run(*make<HeadSize, T>(shape), queries,
            {q, q + problem.offsetK(), q + problem.offsetV(), upload(std::vector{position})},
            {o + position * width, cache}, shape.resultBytes());
        position += static_cast<int32_t>(queries);
      }
      return downloadFloats(o, length * width);
    });
    expectClose(actual, Reference(problem).o, 1e-5 + 3 * roundingOf<T>);
  }

private:
  template <int HeadSize, typename T>
  std::unique_ptr<Kernel> make(const CachedAttentionShape &shape) {
    if (shape.queries == 1)
      return makeDecodeAttention<HeadSize, T>(*device, shape);
    if constexpr (sizeof(T) == 2)
      return makeFlashPrefillAttention<HeadSize, T>(*device, shape);
    else
      return makePrefillAttention<HeadSize, T>(*device, shape);
  }
};

// Single queries fall around the edges of a part, and chunks start inside tiles.
const std::vector<int64_t> mixedLaunches{1, 1, 61, 64, 1, 1, 1, 140, 1};

TEST_F(AttentionCacheTest, PlainTiles) { check<7, float>(4, 2, mixedLaunches); }
TEST_F(AttentionCacheTest, FlashTiles) { check<24, BFloat16>(4, 2, mixedLaunches); }
TEST_F(AttentionCacheTest, HeadsWiderThanABlock) { check<256, Float16>(1, 1, {1, 20, 1}); }

} // namespace
} // namespace gptc::cuda
