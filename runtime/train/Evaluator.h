// The loss over some or all samples of a set, without dropout.
#pragma once

#include "runtime/train/Feeder.h"
#include "runtime/train/Stopper.h"

namespace gptc {

struct Evaluation {
  int64_t targets; ///< The number of targets that were not ignored.
  double loss;     ///< The mean over those targets; NaN if there are none.
};

/// Every rank has an `Evaluator`, and makes the same calls on it.
class Evaluator {
public:
  Evaluator(Executor &executor, const Config &config, const Dataset &data, int64_t maxSamples);

  int64_t samples() const { return count; }
  /// Overwrites the program's inputs. Allocates nothing. Throws `Stopped`, if there is a stopper.
  Evaluation run(Stopper *stopper);

private:
  Executor &executor;
  const StateInfo &lossSum;
  SampleStream stream;
  int64_t count;
  Feeder feeder;
};

} // namespace gptc
