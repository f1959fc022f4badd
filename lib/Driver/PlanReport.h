// What `gptc plan` prints.
#pragma once

#include "gptc/Driver/Plan.h"

namespace gptc {

std::string reportAsText(const Plan &plan);
std::string reportAsJson(const Plan &plan);

} // namespace gptc
