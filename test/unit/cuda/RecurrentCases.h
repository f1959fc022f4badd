// Checks either target's recurrent kernels against float64, token by token. It lies here because
// the GPU kit takes only this folder.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/Half.h"
#include "support/contract/RecurrentShapes.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <random>

namespace gptc::recurrent {

/// Its rows are `gap` elements further apart than they need to be, with NaNs between them.
struct Rows {
  Rows(int64_t rows, int64_t columns, int64_t gap, ElementType type = ElementType::F32)
      : rows(rows), columns(columns), stride(columns + gap), type(type), values(rows * columns) {}

  double *operator[](int64_t row) { return values.data() + row * columns; }

  int64_t rows, columns, stride;
  ElementType type;
  std::vector<double> values;
};

class Cases {
public:
  using MakeConv = std::unique_ptr<Kernel> (*)(Device &, const CausalConvShape &);
  using MakeDelta = std::unique_ptr<Kernel> (*)(Device &, const GatedDeltaRuleShape &);

  /// The second sequence's documents start at these tokens, and the first's a token later.
  std::vector<int32_t> cuts;
  /// What 16-bit types may add to an error, as a share of a tensor's largest element.
  double rounding = 0;
  /// Every result so far, to compare runs by.
  std::vector<double> results;

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test must draw the same inputs every time.
  Cases(Device &device, Backend backend, int threads = 0)
      : device(device), backend(backend), threads(threads) {}

  /// Runs two sequences through the three forms, and then the first through a cache, in `steps`.
  void checkConv(CausalConvShape shape, MakeConv make, const std::vector<int> &steps = {}) {
    const int64_t rows = 2 * shape.sequence, channels = shape.channels, taps = shape.taps;
    const ElementType type = shape.type;
    Rows x = random({rows, channels, 3, type}), gradY = random({rows, channels, 1, type});
    Rows w = random({channels, taps, 0, type});
    Rows y(rows, channels, 1, type), gradX(rows, channels, 3, type), gradW(channels, taps, 0);
    const std::vector<int32_t> starts = startsOf(shape.sequence);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t lag = 0; lag < taps && lag <= row % shape.sequence - starts[row]; ++lag)
        for (int64_t c = 0; c < channels; ++c) {
          y[row][c] += w[c][taps - 1 - lag] * x[row - lag][c];
          gradX[row - lag][c] += w[c][taps - 1 - lag] * gradY[row][c];
          gradW[c][taps - 1 - lag] += gradY[row][c] * x[row - lag][c];
        }

    shape.strideX = x.stride;
    shape.strideY = y.stride;
    shape.documents = !cuts.empty();
    const auto check = [&](bool CausalConvShape::*form, Rows &first, Rows &second, Rows &expected) {
      CausalConvShape own = shape;
      if (form)
        own.*form = true;
      void *result = blank(expected);
      run(*make(device, own), rows, {upload(first), upload(second), upload(starts)}, {result},
          own.workspaceBytes(backend, rows));
      expect(result, expected);
    };
    check(nullptr, x, w, y);
    check(&CausalConvShape::inputGradient, gradY, w, gradX);
    check(&CausalConvShape::weightGradient, gradY, x, gradW);

    shape.cached = true;
    void *cache = blank({taps, channels, 0, type});
    inSteps(steps, y, [&](const Step &step, void *result) {
      shape.sequence = step.rows;
      run(*make(device, shape), step.rows,
          {upload(step.of(x)), upload(w), upload({step.first}), upload({step.count})},
          {result, cache}, shape.workspaceBytes(backend, step.rows));
    });
  }

  /// As `checkConv`. The log decays go down to `-fastest`.
  void checkDelta(GatedDeltaRuleShape shape, MakeDelta forward, MakeDelta backward, double fastest,
                  const std::vector<int> &steps = {}) {
    const int64_t rows = 2 * shape.sequence;
    const Rows keys(rows, shape.keyHeads * shape.keySize, 1, shape.type);
    const Rows values(rows, shape.heads * shape.valueSize, 2, shape.type),
        gates(rows, shape.heads, 0);
    const double length = std::sqrt(3.0 / static_cast<double>(shape.keySize));
    Delta inputs{random(keys),        random(keys, -length, length), random(values),
                 random(gates, 0, 1), random(gates, 0, 1),           random(values)};
    for (double &g : inputs.g.values) // Most are slow, so that the state matters.
      g = static_cast<float>(-fastest * std::pow(g, 8));
    Delta expected{keys, keys, values, gates, gates, values};
    shape.strideQ = ++inputs.q.stride;
    shape.strideK = keys.stride;
    shape.strideV = inputs.v.stride += 2;
    shape.strideO = values.stride;
    shape.strideGradQ = expected.q.stride += 4;
    shape.strideGradK = expected.k.stride += 5;
    shape.strideGradV = expected.v.stride += 6;
    shape.documents = !cuts.empty();
    const std::vector<int32_t> starts = startsOf(shape.sequence);
    for (int64_t head = 0; head < shape.heads; ++head)
      recur(shape, head, starts, inputs, expected);

    const void *q = upload(inputs.q), *k = upload(inputs.k), *v = upload(inputs.v);
    const void *g = upload(inputs.g), *beta = upload(inputs.beta);
    void *o = blank(values);
    void *states = blank({2 * shape.heads * shape.chunks(), shape.stateFloats(), 0});
    run(*forward(device, shape), rows, {q, k, v, g, beta, upload(starts)}, {o, states},
        workspaceBytes(shape, backend, rows, threads));
    expect(o, expected.o);

    shape.backward = true;
    const Rows *gradients[] = {&expected.q, &expected.k, &expected.v, &expected.g, &expected.beta};
    std::vector<void *> outputs;
    for (const Rows *gradient : gradients)
      outputs.push_back(blank(*gradient));
    run(*backward(device, shape), rows,
        {q, k, v, g, beta, states, upload(inputs.o), upload(starts)}, outputs,
        workspaceBytes(shape, backend, rows, threads));
    for (size_t i = 0; i < outputs.size(); ++i) {
      SCOPED_TRACE(i);
      expect(outputs[i], *gradients[i]);
    }

    shape.backward = false;
    shape.cached = true;
    void *cache = blank({shape.heads, shape.stateFloats(), 0});
    inSteps(steps, expected.o, [&](const Step &step, void *result) {
      shape.sequence = step.rows;
      run(*forward(device, shape), step.rows,
          {upload(step.of(inputs.q)), upload(step.of(inputs.k)), upload(step.of(inputs.v)),
           upload(step.of(inputs.g)), upload(step.of(inputs.beta)), upload({step.first}),
           upload({step.count})},
          {result, cache}, workspaceBytes(shape, backend, step.rows, threads));
    });
  }

private:
  /// The inputs and dO, or their gradients and O.
  struct Delta {
    Rows q, k, v, g, beta, o;
  };

  /// `count` tokens from `first` on, and then padding, which is the tokens that follow.
  struct Step {
    int32_t first, count, rows;

    Rows of(Rows whole) const {
      whole.values = std::vector(whole[first], whole[first + rows]);
      whole.rows = rows;
      return whole;
    }
  };

  static void recur(const GatedDeltaRuleShape &shape, int64_t head,
                    const std::vector<int32_t> &starts, Delta &in, Delta &out) {
    const int64_t keys = shape.keySize, values = shape.valueSize, rows = in.q.rows;
    const int64_t key = head / shape.group() * keys, value = head * values;
    const auto decayOf = [&](int64_t t) {
      return starts[t] == t % shape.sequence ? 0 : std::exp(in.g[t][head]);
    };
    // Each column of the state is a recurrence of its own.
    for (int64_t j = value; j < value + values; ++j) {
      Rows states(rows + 1, keys, 0);
      std::vector<double> errors(rows), gradient(keys);
      for (int64_t t = 0; t < rows; ++t) {
        const double *q = in.q[t] + key, *k = in.k[t] + key, decay = decayOf(t);
        double *state = states[t + 1];
        errors[t] = in.v[t][j];
        for (int64_t i = 0; i < keys; ++i) {
          state[i] = decay * states[t][i];
          errors[t] -= state[i] * k[i];
        }
        for (int64_t i = 0; i < keys; ++i) {
          state[i] += in.beta[t][head] * k[i] * errors[t];
          out.o[t][j] += state[i] * q[i];
        }
      }
      for (int64_t t = rows; t-- > 0;) {
        const double *q = in.q[t] + key, *k = in.k[t] + key;
        const double decay = decayOf(t), beta = in.beta[t][head];
        double ofUpdate = 0;
        for (int64_t i = 0; i < keys; ++i) {
          out.q[t][key + i] += in.o[t][j] * states[t + 1][i];
          gradient[i] += in.o[t][j] * q[i];
          ofUpdate += gradient[i] * k[i];
        }
        out.beta[t][head] += ofUpdate * errors[t];
        out.v[t][j] = ofUpdate * beta;
        for (int64_t i = 0; i < keys; ++i) {
          const double decayed = decay * states[t][i];
          out.k[t][key + i] += beta * (gradient[i] * errors[t] - ofUpdate * decayed);
          gradient[i] -= ofUpdate * beta * k[i];
          out.g[t][head] += gradient[i] * decayed;
          gradient[i] *= decay;
        }
      }
    }
  }

  /// A step of 0 starts again. Every step but one of a single token is padded.
  void inSteps(const std::vector<int> &steps, const Rows &expected,
               const std::function<void(const Step &, void *result)> &launch) {
    int32_t first = 0;
    for (const int32_t count : steps) {
      if (count > 0) {
        SCOPED_TRACE(testing::Message() << "cached, at " << first);
        const Step step{first, count, count == 1 ? 1 : count + 5};
        void *result = blank(step.of(expected));
        launch(step, result);
        expect(result, Step{first, count, count}.of(expected));
      }
      first = count ? first + count : 0;
    }
  }

  std::vector<int32_t> startsOf(int64_t sequence) const {
    std::vector<int32_t> starts(2 * sequence);
    for (const int32_t cut : cuts) {
      std::fill(starts.begin() + cut + 1, starts.begin() + sequence, cut + 1);
      std::fill(starts.begin() + sequence + cut, starts.end(), cut);
    }
    return starts;
  }

  Rows random(Rows rows, double low = -1, double high = 1) {
    for (double &value : rows.values) {
      const auto drawn = static_cast<float>(std::uniform_real_distribution(low, high)(generator));
      value = rows.type == ElementType::F32 ? drawn : fromHalf(toHalf(drawn, rows.type), rows.type);
    }
    return rows;
  }

  static std::vector<char> nans(const Rows &rows) {
    return std::vector<char>(rows.rows * rows.stride * elementBytes(rows.type), -1);
  }
  void *copy(const void *data, size_t bytes) {
    void *buffer = device.allocate(bytes);
    device.upload(buffer, data, bytes);
    return buffer;
  }
  void *blank(const Rows &rows) {
    const std::vector<char> bytes = nans(rows);
    return copy(bytes.data(), bytes.size());
  }
  const void *upload(const std::vector<int32_t> &numbers) {
    return copy(numbers.data(), numbers.size() * sizeof(int32_t));
  }
  const void *upload(const Rows &rows) {
    std::vector<char> bytes = nans(rows);
    const int size = elementBytes(rows.type);
    for (int64_t i = 0; i < std::ssize(rows.values); ++i) {
      const auto value = static_cast<float>(rows.values[i]);
      const uint16_t half = size == 2 ? toHalf(value, rows.type) : 0;
      std::memcpy(&bytes[(i / rows.columns * rows.stride + i % rows.columns) * size],
                  size == 2 ? static_cast<const void *>(&half) : &value, size);
    }
    return copy(bytes.data(), bytes.size());
  }

  void run(Kernel &kernel, int64_t rows, const std::vector<const void *> &inputs,
           const std::vector<void *> &outputs, int64_t workspace) {
    kernel.run({rows, inputs.data(), outputs.data(),
                workspace ? blank({1, workspace / 4, 0}) : nullptr, nullptr});
  }

  /// The gaps must be untouched.
  void expect(const void *buffer, const Rows &expected) {
    std::vector<char> bytes = nans(expected);
    device.download(bytes.data(), buffer, bytes.size());
    const int size = elementBytes(expected.type);
    double largest = 0;
    for (const double value : expected.values)
      largest = std::max(largest, std::abs(value));
    for (int64_t i = 0; i < expected.rows * expected.stride; ++i) {
      float actual = 0;
      uint16_t half = 0;
      std::memcpy(size == 2 ? static_cast<void *>(&half) : &actual, &bytes[i * size], size);
      actual = size == 2 ? fromHalf(half, expected.type) : actual;
      const int64_t row = i / expected.stride, column = i % expected.stride;
      if (column >= expected.columns) {
        ASSERT_TRUE(std::isnan(actual)) << "after row " << row;
        continue;
      }
      ASSERT_NEAR(actual, expected.values[row * expected.columns + column],
                  (rounding + 2e-6) * largest)
          << "row " << row << ", column " << column;
      results.push_back(actual);
    }
  }

  Device &device;
  Backend backend;
  int threads;
  std::mt19937 generator;
};

inline CausalConvShape convShape(int64_t sequence, int64_t channels, int64_t taps,
                                 ElementType type = ElementType::F32) {
  return {sequence, channels, taps, 0, 0, false, false, false, false, type};
}

inline GatedDeltaRuleShape deltaShape(int64_t sequence, int64_t heads, int64_t keyHeads,
                                      int64_t keySize, int64_t valueSize,
                                      ElementType type = ElementType::F32) {
  GatedDeltaRuleShape shape{sequence, heads, keyHeads, keySize, valueSize, 0, 0, 0, 0};
  shape.type = type;
  return shape;
}

} // namespace gptc::recurrent
