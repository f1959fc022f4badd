// The loss over some or all samples of a set, without dropout.
#pragma once

#include "runtime/train/Feeder.h"
#include "runtime/train/Stopper.h"

namespace gptc {

struct Evaluation {
  int64_t targets; ///< Counted ones.
  double loss;     ///< Their mean; not a number if there are none.
};

/// Every rank has one, and calls it alike.
class Evaluator {
public:
  Evaluator(Executor &executor, const Config &config, const Dataset &data, int64_t mostSamples);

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
