// The loss over some or all samples of a stream, without dropout.
#pragma once

#include "runtime/train/Feeder.h"
#include "runtime/train/Stopper.h"

#include <functional>

namespace gptc {

struct Evaluation {
  int64_t targets; ///< The number of targets that were not ignored.
  double loss;     ///< The mean over those targets, or over preference pairs; NaN without any.
};

/// Every rank has an `Evaluator`, and makes the same calls on it. They overwrite the program's
/// inputs, and throw `Stopped` if there is a stopper.
class Evaluator {
public:
  /// Takes the first `count` samples of the stream. `references` is as for `Feeder`.
  Evaluator(Executor &executor, const Config &config, SampleStream stream, int64_t count,
            ReferenceLogProbs *references);
  /// Takes up to `maxSamples`, with a share from each file.
  Evaluator(Executor &executor, const Config &config, const Dataset &data, int64_t maxSamples,
            ReferenceLogProbs *references = nullptr);

  int64_t samples() const { return count; }
  /// Allocates nothing.
  Evaluation run(Stopper *stopper);
  /// Gives the references the present model's log-probabilities of the pairs that they lack.
  /// `prepare` is called before each batch that has such a pair.
  void addReferences(Stopper *stopper, const std::function<void()> &prepare);

private:
  void runRound(int64_t round, Stopper *stopper);
  /// Returns two numbers for each pair that the feeder has taken, on every rank.
  std::vector<float> scoreAnswers(const Batch &batch, Stopper *stopper);

  Executor &executor;
  const StateInfo &lossSum;
  SampleStream stream;
  int64_t count;
  ReferenceLogProbs *references;
  Feeder feeder;
};

} // namespace gptc
