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
  std::vector<float> sinks;

  int64_t rows() const { return samples * shape.sequence; }
  int64_t offsetK() const { return shape.heads * shape.headSize; }
  int64_t offsetV() const { return offsetK() + shape.keyHeads * shape.headSize; }
};

struct Reference {
  explicit Reference(const Problem &problem)
      : o(problem.gradO.size()), gradients(problem.qkv.size()),
        sinkTerms(problem.shape.sinks ? problem.rows() * problem.shape.heads : 0) {
    for (int64_t sample = 0; sample < problem.samples; ++sample)
      for (int64_t head = 0; head < problem.shape.heads; ++head)
        for (int64_t query = 0; query < problem.shape.sequence; ++query)
          addQuery(problem, sample * problem.shape.sequence, head, query);
  }

  void addQuery(const Problem &problem, int64_t firstRow, int64_t head, int64_t query) {
    const AttentionShape &shape = problem.shape;
    const int64_t row = firstRow + query, keyHead = head / (shape.heads / shape.keyHeads);
    const int64_t q = row * shape.strideQ + head * shape.headSize;
    const int64_t out = row * shape.strideO + head * shape.valueSize;
    const auto placesOf = [&](int64_t key) {
      const int64_t start = (firstRow + key) * shape.strideQ;
      return std::pair(start + problem.offsetK() + keyHead * shape.headSize,
                       start + problem.offsetV() + keyHead * shape.valueSize);
    };
    const auto dot = [&](const float *a, const float *b, int64_t size) {
      double sum = 0;
      for (int64_t i = 0; i < size; ++i)
        sum += double{a[i]} * b[i];
      return sum;
    };
    const uint64_t ofRow =
        rowKey(randomKey.data(), site, statistics.size(), shape.heads * shape.sequence);
    const int64_t firstKey =
        std::max<int64_t>(problem.starts[row], shape.window ? query - shape.window + 1 : 0);

    std::vector<double> p(query + 1), slope(query + 1, 1), factor(query + 1), gradP(query + 1);
    const double ofSink = shape.sinks ? std::exp(double{problem.sinks[head]}) : 0;
    double sum = ofSink, delta = 0;
    for (int64_t key = firstKey; key <= query; ++key) {
      const auto [k, v] = placesOf(key);
      double score = dot(&problem.qkv[q], &problem.qkv[k], shape.headSize) * shape.scale;
      if (shape.softcap > 0) {
        slope[key] = std::pow(std::cosh(score / shape.softcap), -2);
        score = shape.softcap * std::tanh(score / shape.softcap);
      }
      sum += p[key] = std::exp(score);
      factor[key] = uniform(ofRow, key) >= shape.dropout ? 1 / (1.0 - shape.dropout) : 0;
      gradP[key] = factor[key] * dot(&problem.gradO[out], &problem.qkv[v], shape.valueSize);
      delta += p[key] * gradP[key];
    }
    statistics.push_back(std::log(sum));
    if (shape.sinks)
      sinkTerms[row * shape.heads + head] = -ofSink / sum * delta / sum;
    for (int64_t key = firstKey; key <= query; ++key) {
      const auto [k, v] = placesOf(key);
      const double weight = p[key] / sum * factor[key];
      const double gradScore = p[key] / sum * (gradP[key] - delta / sum) * slope[key] * shape.scale;
      for (int64_t i = 0; i < shape.headSize; ++i) {
        gradients[q + i] += gradScore * problem.qkv[k + i];
        gradients[k + i] += gradScore * problem.qkv[q + i];
      }
      for (int64_t i = 0; i < shape.valueSize; ++i) {
        o[out + i] += weight * problem.qkv[v + i];
        gradients[v + i] += weight * problem.gradO[out + i];
      }
    }
  }

  std::vector<double> o, statistics, gradients, sinkTerms;
};

template <int ValueSize>
using WithWindow = AttentionOptions<ValueSize, /*Window=*/true>;
template <int ValueSize>
using WithEverything =
    AttentionOptions<ValueSize, /*Window=*/true, /*Softcap=*/true, /*Sinks=*/true>;

struct Case {
  int64_t samples, sequence, heads, keyHeads;
  float dropout = 0;
  int offset = 0; ///< Of every tensor in its buffer, in elements.
  /// The rows, counted across the samples, at which a document starts. Empty for no document mask.
  std::vector<int> documents =
      {}; // NOLINT(readability-redundant-member-init): lets callers omit it.
  /// The values and the output's gradient are NaN in these rows. Only the results of the rows
  /// within `reach` of them may suffer.
  Positions poisoned = {0, 0};
  int reach = 0;
  int32_t window = 0;
  float softcap = 0;
};

class AttentionFixture : public DeviceFixture {
protected:
  template <int HeadSize, typename T = float, Attends To = Attends::Sequence,
            typename Options = AttentionOptions<HeadSize>>
  void checkPlain(const Case &test) {
    check<T, Options>(HeadSize, test, makeAttention<HeadSize, T, To, Options>,
                      makeAttention<HeadSize, T, To, Options>);
  }

  template <int HeadSize, typename T, bool Dropout = false, Attends To = Attends::Sequence,
            typename Options = AttentionOptions<HeadSize>>
  void checkFlash(const Case &test) {
    if constexpr (builtSm < 80)
      GTEST_SKIP() << "flash attention needs sm_80";
    else
      check<T, Options>(HeadSize, test,
                        makeGeneratedFlashAttention<HeadSize, T, false, Dropout, To, Options>,
                        makeGeneratedFlashAttention<HeadSize, T, true, Dropout, To, Options>);
  }

  /// Without `Options`, values are as wide as keys and there are no sinks.
  template <typename T, typename Options = AttentionOptions<0>>
  void check(int64_t headSize, const Case &test, MakeGeneratedAttention forward,
             MakeGeneratedAttention backward) {
    SCOPED_TRACE(testing::Message() << "head size " << headSize << ", length " << test.sequence);
    const int64_t valueSize = Options::valueSize ? Options::valueSize : headSize;
    const int64_t width = test.heads * valueSize,
                  packed = test.heads * headSize + test.keyHeads * (headSize + valueSize);
    const int64_t rows = test.samples * test.sequence;
    // Four times the usual scale, so that the softmax is far from uniform.
    const float scale = 4 / std::sqrt(static_cast<float>(headSize));
    Problem problem{{test.sequence, test.heads, test.keyHeads, headSize, scale, test.dropout, false,
                     packed, packed, packed, width, width, packed, packed, packed, elementTypeOf<T>,
                     allowLibrary},
                    test.samples,
                    randomFloats<T>(rows * packed),
                    randomFloats<T>(rows * width),
                    documentStarts(test.samples, test.sequence, test.documents),
                    randomFloats<T>(Options::sinks ? test.heads : 0)};
    for (float &sink : problem.sinks)
      sink *= 4;
    problem.shape.valueSize = valueSize;
    problem.shape.window = test.window;
    problem.shape.softcap = test.softcap;
    problem.shape.sinks = Options::sinks;
    problem.shape.documents = !test.documents.empty();
    const Reference reference(problem);
    const std::vector<double> expected =
        joined({reference.o, reference.gradients, reference.sinkTerms});
    // A kernel that visited a hidden tile of these rows would multiply NaN by a weight of 0.
    for (int64_t row = test.poisoned.begin; row < test.poisoned.end; ++row)
      problem.gradO[row * width] = problem.qkv[row * packed + problem.offsetV()] = NAN;
    const std::vector<float> results = underTwoSeeds([&] {
      std::vector<float> all = compute<T>(problem, test.offset, {forward, backward});
      const auto forgive = [&](int64_t start, int64_t stride) {
        for (int64_t i = (test.poisoned.begin - test.reach) * stride;
             i < (test.poisoned.end + test.reach) * stride; ++i)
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
    float *statistics = allocate(queries),
          *sinkTerms = problem.shape.sinks ? allocate(queries) : nullptr;

    const auto launch = [&](bool backward, std::vector<const void *> inputs,
                            std::vector<void *> outputs) {
      AttentionShape shape = problem.shape;
      shape.backward = backward;
      std::vector<uint32_t> immediates;
      if (shape.documents)
        inputs.push_back(upload(problem.starts));
      if (shape.sinks)
        inputs.push_back(uploadAs<T>(problem.sinks));
      if (shape.sinks && backward)
        outputs.push_back(sinkTerms);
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
                   downloadFloats(gradQ, problem.qkv.size()),
                   sinkTerms ? download(sinkTerms, queries) : std::vector<float>(),
                   download(statistics, queries)});
  }
};

} // namespace gptc::cuda
