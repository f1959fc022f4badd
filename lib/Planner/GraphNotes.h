// What a user should know about a forward graph before training it.
#pragma once

#include "gptc/Analysis/Workload.h"
#include "support/config/Config.h"

namespace gptc {

/// Lines for the banner and the plan. `module` is as for `measureWorkload`.
std::vector<std::string> describeGraph(mlir::ModuleOp module, const Workload &workload,
                                       const Config &config);

} // namespace gptc
