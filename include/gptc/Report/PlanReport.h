// What `gptc plan` shows a reader.
#pragma once

#include "gptc/Planner/Plan.h"
#include "support/system/Output.h"

namespace gptc {

std::string reportAsText(const Plan &plan, bool withKernels);
std::string reportAsText(const LongestSequence &longest);

void writePage(const Plan &plan, const std::string &title, const Output &output);

} // namespace gptc
