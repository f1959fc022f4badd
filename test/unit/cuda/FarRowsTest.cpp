// Each kind of kernel, on a matrix whose last rows lie beyond element 2³¹. The same launches on a
// dense matrix must give the same results.
#include "runtime/cuda/AttentionKernels.h"
#include "runtime/cuda/CausalConvKernels.h"
#include "runtime/cuda/GatedDeltaRuleKernels.h"
#include "runtime/cuda/GroupedMatmulKernels.h"
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/Rows.h"
#include "runtime/cuda/ScatterKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <functional>

namespace gptc::cuda {
namespace {

constexpr int64_t farRows = 72, part = 64, parts = 16, width = parts * part,
                  farStride = int64_t{1} << 25;
static_assert((farRows - 1) * farStride > int64_t{1} << 31);

using WholeTeam = Team<width, 32, 8>;

/// A copy, in the generated form.
template <int64_t From, int64_t To>
__global__ void __launch_bounds__(WholeTeam::blockThreads, 1)
    copyRows(Rows rows, const BFloat16 *in, BFloat16 *out) {
  const WholeTeam team(rows);
  for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep())
    team.sweep([&](auto lanes) { lanes.store(out + row * To, lanes.load(in + row * From)); });
}

class FarRowsTest : public DeviceFixture {
protected:
  /// The first four parts of each row are inputs, and the kernels write the others.
  template <int64_t Stride>
  std::vector<float> compute(const std::vector<float> &values) {
    constexpr ElementType half = ElementType::BF16;
    BFloat16 *matrix = allocate<BFloat16>((farRows - 1) * Stride + width),
             *dense = uploadAs<BFloat16>(values);
    run(*makeRowKernel<copyRows<width, Stride>, WholeTeam>(*device, {}), farRows, {dense},
        {matrix});
    // With `auto`, nvcc drops the braces of a list such as {at(9)} in this template.
    const std::function<BFloat16 *(int)> at = [&](int index) { return matrix + index * part; };
    const BFloat16 *weights = dense;
    float *statistics = allocate(farRows), *sums = upload(std::vector<float>(3 * part * part));

    AttentionShape attention{farRows, 1,      1,      part,   0.1F,   0,      false,  Stride,
                             Stride,  Stride, Stride, Stride, Stride, Stride, Stride, half};
    run(*makeGeneratedFlashAttention<part, BFloat16, false, false>(*device, attention), farRows,
        {at(0), at(1), at(2)}, {at(4), statistics}, cudaWorkspaceBytes(attention, farRows));
    attention.backward = true;
    run(*makeGeneratedFlashAttention<part, BFloat16, true, false>(*device, attention), farRows,
        {at(0), at(1), at(2), at(4), statistics, at(3)}, {at(5), at(6), at(7)},
        cudaWorkspaceBytes(attention, farRows));
    attention.backward = false;
    run(*makeAttention<part, BFloat16>(*device, attention), farRows, {at(0), at(1), at(2)},
        {at(8), statistics}, cudaWorkspaceBytes(attention, farRows));

    const GroupedMatmulShape grouped{
        GroupedMatmulShape::Form::Forward, 2, part, part, Stride, Stride, false, false, half};
    run(*makeGroupedMatmul<GroupedMatmulShape::Form::Forward, BFloat16>(*device, grouped), farRows,
        {at(0), weights, upload(std::vector<int32_t>{5, farRows - 5})}, {at(9)});
    MatmulShape forward = grouped.product(farRows);
    forward.strideA = part; // cuBLASLt's output may not lie among its inputs.
    run(*makeMatmul<BFloat16>(*device, forward), farRows, {weights, weights}, {at(10)},
        cudaWorkspaceBytes(forward));
    const MatmulShape gradient{part,   part, farRows, true,  false, Stride,
                               Stride, part, false,   false, half};
    run(*makeMatmul(*device, gradient), part, {at(0), at(1)}, {sums}, cudaWorkspaceBytes(gradient));

    const ScatterShape scatter{2, part, Stride, -1, half};
    run(*makeScatter<BFloat16>(*device, scatter), farRows,
        {upload(std::vector<int32_t>(farRows, 1)), at(0)}, {sums + part * part},
        cudaWorkspaceBytes(scatter, farRows));

    CausalConvShape conv{farRows, part, 4, Stride, Stride};
    GatedDeltaRuleShape delta{farRows, 1,      1,      part,   part,   Stride,
                              Stride,  Stride, Stride, Stride, Stride, Stride};
    conv.type = delta.type = half;
    run(*makeCausalConv<4, BFloat16>(*device, conv), farRows, {at(0), weights}, {at(11)});
    const float *decay = upload(std::vector<float>(farRows, -0.1F)),
                *beta = upload(std::vector<float>(farRows, 0.02F));
    float *states = allocate(delta.chunks() * delta.stateFloats());
    run(*makeGatedDeltaRule<false, BFloat16>(*device, delta), farRows,
        {at(0), at(1), at(2), decay, beta}, {at(12), states},
        workspaceBytes(delta, Backend::Cuda, farRows, 0));
    delta.backward = true;
    run(*makeGatedDeltaRule<true, BFloat16>(*device, delta), farRows,
        {at(0), at(1), at(2), decay, beta, states, at(3)},
        {at(13), at(14), at(15), allocate(farRows), allocate(farRows)},
        workspaceBytes(delta, Backend::Cuda, farRows, 0));
    run(*makeRowKernel<copyRows<Stride, width>, WholeTeam>(*device, {}), farRows, {matrix},
        {dense});
    return joined({download(sums, 3 * part * part), downloadFloats(dense, farRows * width)});
  }
};

TEST_F(FarRowsTest, GiveTheResultsOfNearOnes) {
  if constexpr (builtSm < 80)
    GTEST_SKIP() << "flash attention needs sm_80";
  const std::vector<float> values = randomFloats<BFloat16>(farRows * width);
  const std::vector<float> near = compute<width>(values);
  // cuBLASLt may choose another algorithm for another stride.
  expectClose(compute<farStride>(values), {near.begin(), near.end()}, 2 * roundingOf<BFloat16>);
}

} // namespace
} // namespace gptc::cuda
