// Attention and its gradients against the definition in double precision.
#include "runtime/cuda/AttentionKernels.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

const std::vector<int32_t> randomKey{11, 12, 3, 40};
constexpr uint32_t site = 6;

/// Q, K and V are packed in each row of `qkv`, and so are their gradients.
struct Problem {
  AttentionShape shape;
  int64_t samples;
  std::vector<float> qkv, gradO;

  int64_t rows() const { return samples * shape.sequence; }
  int64_t offsetK() const { return shape.heads * shape.headSize; }
  int64_t offsetV() const { return offsetK() + shape.keyHeads * shape.headSize; }
};

struct Reference {
  explicit Reference(const Problem &problem)
      : o(problem.gradO.size()), gradients(problem.qkv.size()) {
    for (int64_t sample = 0; sample < problem.samples; ++sample)
      for (int64_t head = 0; head < problem.shape.heads; ++head)
        for (int64_t query = 0; query < problem.shape.sequence; ++query)
          addQuery(problem, sample * problem.shape.sequence, head, query);
  }

  void addQuery(const Problem &problem, int64_t firstRow, int64_t head, int64_t query) {
    const AttentionShape &shape = problem.shape;
    const int64_t size = shape.headSize, keyHead = head / (shape.heads / shape.keyHeads);
    const int64_t q = (firstRow + query) * shape.strideQ + head * size;
    const int64_t out = (firstRow + query) * shape.strideO + head * size;
    const auto at = [&](int64_t offset, int64_t key) {
      return (firstRow + key) * shape.strideQ + offset + keyHead * size;
    };
    const auto dot = [&](const float *a, const float *b) {
      double sum = 0;
      for (int64_t i = 0; i < size; ++i)
        sum += double{a[i]} * b[i];
      return sum;
    };
    const uint64_t ofRow =
        rowKey(randomKey.data(), site, statistics.size(), shape.heads * shape.sequence);

    std::vector<double> p, factor, gradP;
    double sum = 0, delta = 0;
    for (int64_t key = 0; key <= query; ++key) {
      const double score = dot(&problem.qkv[q], &problem.qkv[at(problem.offsetK(), key)]);
      sum += p.emplace_back(std::exp(score * shape.scale));
      factor.push_back(uniform(ofRow, key) >= shape.dropout ? 1 / (1.0 - shape.dropout) : 0);
      gradP.push_back(factor[key] *
                      dot(&problem.gradO[out], &problem.qkv[at(problem.offsetV(), key)]));
      delta += p[key] * gradP[key];
    }
    statistics.push_back(std::log(sum));
    for (int64_t key = 0; key <= query; ++key) {
      const int64_t k = at(problem.offsetK(), key), v = at(problem.offsetV(), key);
      const double weight = p[key] / sum * factor[key];
      const double gradScore = p[key] / sum * (gradP[key] - delta / sum) * shape.scale;
      for (int64_t i = 0; i < size; ++i) {
        o[out + i] += weight * problem.qkv[v + i];
        gradients[q + i] += gradScore * problem.qkv[k + i];
        gradients[k + i] += gradScore * problem.qkv[q + i];
        gradients[v + i] += weight * problem.gradO[out + i];
      }
    }
  }

  std::vector<double> o, statistics, gradients;
};

struct Case {
  int64_t samples, sequence, heads, keyHeads;
  float dropout = 0;
  int offset = 0; ///< Of every tensor in its buffer, in floats.
};

class AttentionTest : public DeviceFixture {
protected:
  template <int HeadSize>
  std::vector<float> compute(const Problem &problem, int offset) {
    const int64_t rows = problem.rows(), queries = rows * problem.shape.heads;
    const float *q = upload(problem.qkv, offset);
    const float *k = q + problem.offsetK(), *v = q + problem.offsetV();
    float *o = allocate(problem.gradO.size() + offset) + offset, *statistics = allocate(queries);
    float *gradQ = allocate(problem.qkv.size() + offset) + offset;

    const auto launch = [&](bool backward, std::vector<const void *> inputs,
                            const std::vector<void *> &outputs) {
      AttentionShape shape = problem.shape;
      shape.backward = backward;
      std::vector<uint32_t> immediates;
      if (shape.dropout > 0) {
        inputs.push_back(upload(randomKey));
        immediates.push_back(site);
      }
      run(*makeAttention<HeadSize>(*device, shape), rows, inputs, outputs,
          cudaWorkspaceBytes(shape, rows), immediates);
    };
    launch(false, {q, k, v}, {o, statistics});
    launch(true, {q, k, v, o, statistics, upload(problem.gradO, offset)},
           {gradQ, gradQ + problem.offsetK(), gradQ + problem.offsetV()});
    return joined({download(o, problem.gradO.size()), download(statistics, queries),
                   download(gradQ, problem.qkv.size())});
  }

  template <int HeadSize>
  void check(const Case &test) {
    const int64_t width = test.heads * HeadSize, packed = width + 2 * test.keyHeads * HeadSize;
    const int64_t rows = test.samples * test.sequence;
    // Four times the usual scale, so that the softmax is far from uniform.
    const float scale = 4 / std::sqrt(float{HeadSize});
    const Problem problem{{test.sequence, test.heads, test.keyHeads, HeadSize, scale, test.dropout,
                           false, packed, packed, packed, width, width, packed, packed, packed},
                          test.samples,
                          randomFloats(rows * packed),
                          randomFloats(rows * width)};
    const Reference reference(problem);
    expectClose(underTwoSeeds([&] { return compute<HeadSize>(problem, test.offset); }),
                joined({reference.o, reference.statistics, reference.gradients}), 1e-5);
  }
};

TEST_F(AttentionTest, OneToken) { check<24>({2, 1, 2, 2}); }
TEST_F(AttentionTest, PartOfATile) { check<24>({3, 37, 2, 2}); }
TEST_F(AttentionTest, WholeTiles) { check<64>({1, 128, 1, 1}); }
TEST_F(AttentionTest, OneTokenPastATile) { check<80>({2, 65, 1, 1}); }
TEST_F(AttentionTest, GroupedHeadsWithDropout) { check<24>({2, 131, 6, 2, 0.3F}); }
TEST_F(AttentionTest, OddHeadSize) { check<7>({2, 70, 3, 1, 0.1F}); }
TEST_F(AttentionTest, ViewsAlignedToFourBytes) { check<64>({1, 50, 2, 1, 0, 1}); }
TEST_F(AttentionTest, LargestHead) { check<256>({1, 67, 1, 1}); }

} // namespace
} // namespace gptc::cuda
