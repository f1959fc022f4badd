// The parts of the import of torchtitan's settings.
#pragma once

#include "Source.h"

namespace gptc {

/// Translates the section `model`.
void translateTitanModel(Source &source);

} // namespace gptc
