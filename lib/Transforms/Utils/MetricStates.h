// The states in which a step's metrics are summed, and from which the runtime reads them.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

/// Replaces each of an entry point's metrics by an accumulation. Metrics that share a name are
/// packed in one state, so that ending a step takes two launches however many layers there are.
mlir::LogicalResult accumulateMetrics(mlir::ModuleOp module, llvm::ArrayRef<gpt::MetricOp> metrics);

/// Builds the ops that hand the step's sums to the runtime, and clear them.
void publishMetrics(mlir::ModuleOp module, gpt::ExprBuilder &b);

bool isMetricSum(gpt::StateOp state);

} // namespace gptc
