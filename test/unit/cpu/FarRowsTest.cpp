// The library's kernels, on a matrix whose last rows lie beyond element 2³¹. The same launches on a
// dense matrix must give the same bits. Only the rows' own pages take memory.
#include "runtime/cpu/Attention.h"
#include "runtime/cpu/CausalConv.h"
#include "runtime/cpu/GatedDeltaRule.h"
#include "runtime/cpu/GroupedMatmul.h"
#include "runtime/cpu/Matmul.h"
#include "runtime/cpu/Scatter.h"
#include "test/unit/cpu/Harness.h"

#include <sys/mman.h>

namespace gptc::cpu::test {
namespace {

constexpr int64_t farRows = 72, part = 32, parts = 15, farStride = int64_t{1} << 25;
static_assert((farRows - 1) * farStride > int64_t{1} << 31);

/// The first four parts of each row are inputs, and the kernels write the others.
std::vector<float> computeWithStride(int64_t stride) {
  const size_t bytes = farRows * stride * sizeof(float);
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
  const auto at = [&](int index) { return static_cast<float *>(memory) + index * part; };
  const std::vector<float> values = randomFloats(farRows * 4 * part, 1);
  for (int64_t row = 0; row < farRows; ++row)
    std::copy_n(&values[row * 4 * part], 4 * part, at(0) + row * stride);
  std::vector<float> statistics(farRows), results(2 * part * part);
  const auto device = makeDevice(2);

  AttentionShape attention{farRows, 1,      1,      part,   0.1F,   0,      false, stride,
                           stride,  stride, stride, stride, stride, stride, stride};
  run(*device, makeAttention<part>(*device, attention),
      {farRows,
       {at(0), at(1), at(2)},
       {at(4), statistics.data()},
       {},
       cpuWorkspaceBytes(attention, farRows, 2)});
  attention.backward = true;
  run(*device, makeAttention<part>(*device, attention),
      {farRows,
       {at(0), at(1), at(2), at(4), statistics.data(), at(3)},
       {at(5), at(6), at(7)},
       {},
       cpuWorkspaceBytes(attention, farRows, 2)});

  const GroupedMatmulShape grouped{
      GroupedMatmulShape::Form::Forward, 2, part, part, stride, stride};
  const MatmulShape forward = grouped.product(farRows);
  const std::vector<int32_t> counts{5, farRows - 5}, ids(farRows, 1);
  run(*device, makeGroupedMatmul(*device, grouped),
      {farRows, {at(0), values.data(), counts.data()}, {at(8)}, {}, cpuWorkspaceBytes(forward, 2)});
  run(*device, makeMatmul(*device, forward),
      {farRows, {at(0), values.data()}, {at(9)}, {}, cpuWorkspaceBytes(forward, 2)});
  const MatmulShape gradient{part, part, farRows, true, false, stride, stride, part, false, false};
  run(*device, makeMatmul(*device, gradient),
      {part, {at(0), at(1)}, {results.data()}, {}, cpuWorkspaceBytes(gradient, 2)});
  run(*device, makeScatter(*device, {2, part, stride, -1}),
      {farRows, {ids.data(), at(0)}, {&results[part * part]}});

  const CausalConvShape conv{farRows, part, 4, stride, stride};
  run(*device, makeCausalConv<part, 4>(*device, conv),
      {farRows, {at(0), values.data()}, {at(10)}, {}, conv.workspaceBytes(Backend::Cpu, farRows)});
  GatedDeltaRuleShape delta{farRows, 1,      1,      part,   part,   stride,
                            stride,  stride, stride, stride, stride, stride};
  const std::vector<float> decay(farRows, -0.1F), beta(farRows, 0.05F);
  std::vector<float> states(delta.chunks() * delta.stateFloats()), gates(2 * farRows);
  run(*device, makeGatedDeltaRule<part, part, false, float>(*device, delta),
      {farRows,
       {at(0), at(1), at(2), decay.data(), beta.data()},
       {at(11), states.data()},
       {},
       workspaceBytes(delta, Backend::Cpu, farRows, 2)});
  delta.backward = true;
  run(*device, makeGatedDeltaRule<part, part, true, float>(*device, delta),
      {farRows,
       {at(0), at(1), at(2), decay.data(), beta.data(), states.data(), at(3)},
       {at(12), at(13), at(14), gates.data(), &gates[farRows]},
       {},
       workspaceBytes(delta, Backend::Cpu, farRows, 2)});

  for (int64_t row = 0; row < farRows; ++row)
    results.insert(results.end(), at(0) + row * stride, at(parts) + row * stride);
  munmap(memory, bytes);
  return results;
}

TEST(FarRows, GiveTheBitsOfNearOnes) {
  EXPECT_TRUE(haveSameBits(computeWithStride(farStride), computeWithStride(parts * part)));
}

} // namespace
} // namespace gptc::cpu::test
