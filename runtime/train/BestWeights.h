// The validation loss that a resumed run has to beat.
#pragma once

#include "runtime/train/Trainer.h"

namespace gptc {

/// The key of the fingerprint that identifies the validation samples behind the best weights' loss.
inline constexpr const char *validationSamplesKey = "validation_samples";

/// Returns a fingerprint that changes whenever validation would use different targets or another
/// loss. `corpus` must have validation data.
std::string describeValidation(const Config &config, const Corpus &corpus, const Trainer &trainer,
                               const Fingerprints &inputs);

/// Returns the validation loss of the run's best weights, or infinity if there are none. If the
/// saved loss was measured on other samples than `samples`, evaluates the weights again. Every rank
/// calls this, before `Trainer::resume`.
double findBestLoss(Job &job, Trainer &trainer, const std::filesystem::path &run,
                    const RunBase &base, const std::string &samples);

} // namespace gptc
