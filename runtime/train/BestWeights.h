// The validation loss that a resumed run has to beat.
#pragma once

#include "runtime/train/Trainer.h"

namespace gptc {

/// The fingerprint under which the best weights record the samples that judged them.
inline constexpr const char *validationSamplesKey = "validation_samples";

/// Differs whenever an evaluation would take other targets. `corpus` has validation data.
std::string describeValidation(const Config &config, const Corpus &corpus, const Trainer &trainer);

/// That of the run's best weights on `samples`, for which they are evaluated again if they were
/// judged on others. Infinite if there are none. Every rank calls this, before `Trainer::resume`.
double findBestLoss(Job &job, Trainer &trainer, const std::filesystem::path &run,
                    const std::string &samples);

} // namespace gptc
