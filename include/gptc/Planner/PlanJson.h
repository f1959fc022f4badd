// A plan as data. docs/guide/planning.md describes the fields.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

enum class PlanDetail {
  Run,     ///< What follows from the settled configuration alone, which is what a run saves.
  Command, ///< Also the budgets, the alternatives and each kernel.
  Page     ///< Also memory over the step, and the fusions.
};

std::string reportAsJson(const Plan &plan, PlanDetail detail);

} // namespace gptc
