// Checks an attention kernel and its gradients against the definition in double precision.
#pragma once

#include "runtime/cuda/AttentionKernels.h"
#include "test/unit/cuda/DeviceFixture.h"
#include "test/unit/support/Documents.h"

namespace gptc::cuda {

inline const std::vector<int32_t> randomKey{11, 12, 3, 40};
inline constexpr uint32_t site = 6;

/// Q, K and V are packed in each row of `qkv`, and so are their gradients.
struct Problem {
  AttentionShape shape;
  int64_t samples;
  std::vector<float> qkv, gradO;
  std::vector<int32_t> starts;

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

    std::vector<double> p(query + 1), factor(query + 1), gradP(query + 1);
    double sum = 0, delta = 0;
    for (int64_t key = problem.starts[firstRow + query]; key <= query; ++key) {
      const double score = dot(&problem.qkv[q], &problem.qkv[at(problem.offsetK(), key)]);
      sum += p[key] = std::exp(score * shape.scale);
      factor[key] = uniform(ofRow, key) >= shape.dropout ? 1 / (1.0 - shape.dropout) : 0;
      gradP[key] = factor[key] * dot(&problem.gradO[out], &problem.qkv[at(problem.offsetV(), key)]);
      delta += p[key] * gradP[key];
    }
    statistics.push_back(std::log(sum));
    for (int64_t key = problem.starts[firstRow + query]; key <= query; ++key) {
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
  int offset = 0; ///< Of every tensor in its buffer, in elements.
  /// The rows, counted across the samples, at which a document starts. Empty for no document mask.
  std::vector<int> documents =
      {}; // NOLINT(readability-redundant-member-init): lets callers omit it.
  /// The values and the output's gradient are NaN in these rows, which must be whole documents.
  Positions poisoned = {0, 0};
};

class AttentionFixture : public DeviceFixture {
protected:
  template <int HeadSize, typename T = float, Attends To = Attends::Sequence>
  void checkPlain(const Case &test) {
    check<T>(HeadSize, test, makeAttention<HeadSize, T, To>, makeAttention<HeadSize, T, To>);
  }

  template <int HeadSize, typename T, bool Dropout = false, Attends To = Attends::Sequence>
  void checkFlash(const Case &test) {
    if constexpr (builtSm < 80)
      GTEST_SKIP() << "flash attention needs sm_80";
    else
      check<T>(HeadSize, test, makeGeneratedFlashAttention<HeadSize, T, false, Dropout, To>,
               makeGeneratedFlashAttention<HeadSize, T, true, Dropout, To>);
  }

  template <typename T>
  void check(int64_t headSize, const Case &test, MakeGeneratedAttention forward,
             MakeGeneratedAttention backward) {
    SCOPED_TRACE(testing::Message() << "head size " << headSize << ", length " << test.sequence);
    const int64_t width = test.heads * headSize, packed = width + 2 * test.keyHeads * headSize;
    const int64_t rows = test.samples * test.sequence;
    // Four times the usual scale, so that the softmax is far from uniform.
    const float scale = 4 / std::sqrt(static_cast<float>(headSize));
    Problem problem{{test.sequence, test.heads, test.keyHeads, headSize, scale, test.dropout, false,
                     packed, packed, packed, width, width, packed, packed, packed, elementTypeOf<T>,
                     allowLibrary},
                    test.samples,
                    randomFloats<T>(rows * packed),
                    randomFloats<T>(rows * width),
                    documentStarts(test.samples, test.sequence, test.documents)};
    problem.shape.documents = !test.documents.empty();
    const Reference reference(problem);
    const std::vector<double> expected = joined({reference.o, reference.gradients});
    // A kernel that visited a hidden tile of these rows would multiply NaN by a weight of 0.
    for (int64_t row = test.poisoned.begin; row < test.poisoned.end; ++row)
      problem.gradO[row * width] = problem.qkv[row * packed + problem.offsetV()] = NAN;
    const std::vector<float> results = underTwoSeeds([&] {
      std::vector<float> all = compute<T>(problem, test.offset, {forward, backward});
      const auto forgive = [&](int64_t start, int64_t stride) {
        for (int64_t i = test.poisoned.begin * stride; i < test.poisoned.end * stride; ++i)
          all[start + i] = static_cast<float>(expected[start + i]);
      };
      forgive(0, width);
      forgive(rows * width, packed);
      return all;
    });
    const auto statistics = results.end() - std::ssize(reference.statistics);
    expectClose({statistics, results.end()}, reference.statistics, 1e-5);
    // In 16 bits the weights, O and the results are each rounded once.
    expectClose({results.begin(), statistics}, expected, 1e-5 + 3 * roundingOf<T>);
  }

  bool allowLibrary = false;
  std::string descriptions[2]; ///< Of the last forward and backward kernels.

private:
  template <typename T>
  std::vector<float> compute(const Problem &problem, int offset,
                             std::array<MakeGeneratedAttention, 2> makers) {
    const int64_t rows = problem.rows(), queries = rows * problem.shape.heads;
    const T *q = uploadAs<T>(problem.qkv, offset);
    const T *k = q + problem.offsetK(), *v = q + problem.offsetV();
    T *o = allocate<T>(problem.gradO.size() + offset) + offset;
    T *gradQ = allocate<T>(problem.qkv.size() + offset) + offset;
    float *statistics = allocate(queries);

    const auto launch = [&](bool backward, std::vector<const void *> inputs,
                            const std::vector<void *> &outputs) {
      AttentionShape shape = problem.shape;
      shape.backward = backward;
      std::vector<uint32_t> immediates;
      if (shape.documents)
        inputs.push_back(upload(problem.starts));
      if (shape.dropout > 0) {
        inputs.push_back(upload(randomKey));
        immediates.push_back(site);
      }
      const std::unique_ptr<Kernel> kernel = makers[backward](*device, shape);
      run(*kernel, rows, inputs, outputs, cudaWorkspaceBytes(shape, rows), immediates);
      descriptions[backward] = kernel->describe();
    };
    launch(false, {q, k, v}, {o, statistics});
    launch(true, {q, k, v, o, statistics, uploadAs<T>(problem.gradO, offset)},
           {gradQ, gradQ + problem.offsetK(), gradQ + problem.offsetV()});
    return joined({downloadFloats(o, problem.gradO.size()),
                   downloadFloats(gradQ, problem.qkv.size()), download(statistics, queries)});
  }
};

} // namespace gptc::cuda
