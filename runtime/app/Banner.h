// What a run says about itself before its first step.
#pragma once

#include "runtime/train/Trainer.h"

namespace gptc {

/// Lines on the model, the data, the batch arithmetic, the memory and each kernel choice.
std::string makeBanner(const Config &config, const Corpus &corpus, const Executor &executor,
                       const Trainer &trainer);

} // namespace gptc
