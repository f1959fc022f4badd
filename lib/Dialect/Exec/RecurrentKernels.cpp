// As LibraryKernels.cpp, for the kernels that run along a sequence.
#include "gptc/Dialect/Exec/Ops.h"

using namespace mlir;

namespace gptc::exec {

LogicalResult CausalConvOp::verify() {
  if (getInputGradient() + getWeightGradient() + getCached() > 1)
    return emitOpError() << "can have only one of input_gradient, weight_gradient and cached";
  return success();
}

int64_t CausalConvOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  return getShape().workspaceBytes(backend, rows);
}

Work CausalConvOp::getWork(LaunchOp &launch) {
  const CausalConvShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  return {2 * rows * shape.channels * shape.taps,
          (2 * rows + shape.taps) * shape.channels * elementBytes(shape.type)};
}

LogicalResult GatedDeltaRuleOp::verify() {
  if (getBackward() && !(getStrideGradQ() && getStrideGradK() && getStrideGradV()))
    return emitOpError() << "is backward, so it needs the strides of its three gradients";
  return success();
}

int64_t GatedDeltaRuleOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  return workspaceBytes(getShape(), backend, rows, threads);
}

Arithmetic GatedDeltaRuleOp::getArithmetic() {
  return getType().isF32() ? Arithmetic::Fp32 : Arithmetic::Half;
}

/// Backward does twice the products, and also moves a gradient for each input. A cache is both read
/// and written.
Work GatedDeltaRuleOp::getWork(LaunchOp &launch) {
  const GatedDeltaRuleShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt(), times = shape.backward ? 2 : 1;
  const int64_t values = shape.heads * shape.valueSize, state = shape.heads * shape.stateFloats();
  const int64_t elements = times * (2 * shape.keyHeads * shape.keySize + values) + values;
  const int64_t states = shape.cached ? 2 : rows / shape.sequence * shape.chunks();
  return {times * 2 * GatedDeltaRuleShape::stateProducts * rows * state,
          rows * elements * elementBytes(shape.type) +
              (times * 2 * rows * shape.heads + states * state) * elementBytes(ElementType::F32)};
}

} // namespace gptc::exec
