// `gptc sample`, `gptc chat` and `gptc eval`.
#pragma once

#include "support/config/Arguments.h"
#include "support/weights/SavedModel.h"

namespace gptc {

// These commands replace this process with the compiled program, or throw.
int runSample(const Arguments &arguments);
int runChat(const Arguments &arguments);
int runEval(const Arguments &arguments);

/// The configuration of a Hugging Face folder, with its PEFT adapter if it has one.
Config configOfHuggingFaceModel(const SavedModel &model);

} // namespace gptc
