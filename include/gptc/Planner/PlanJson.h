// A plan as data. docs/guide/planning.md describes the fields.
#pragma once

#include "gptc/Planner/Plan.h"

namespace gptc {

enum class PlanDetail {
  Run,     ///< Only what follows from the settled configuration. A run saves this.
  Command, ///< As `Run`, plus the budgets, the alternatives and each kernel.
  Page     ///< As `Command`, plus memory use over the step, the fusions and the schedule.
};

std::string reportAsJson(const Plan &plan, PlanDetail detail);

} // namespace gptc
