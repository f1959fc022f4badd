// Casts to FP8, and products of FP8 matrices.
#include "gptc/Dialect/Gpt/Ops.h"

using namespace mlir;

namespace gptc::gpt {

static LogicalResult verifyTransposed(Operation *op, Value matrix, Value transposed) {
  const int64_t expected[] = {columnsOf(shapeOf(matrix)), rowsOf(shapeOf(matrix))};
  if (!shapeOf(transposed).equals(expected))
    return op->emitOpError() << "needs a transposed matrix of " << expected[0] << " x "
                             << expected[1];
  return success();
}

LogicalResult QuantizeOp::verify() { return verifyTransposed(*this, getInput(), getTransposed()); }

LogicalResult TransposeOp::verify() { return verifyTransposed(*this, getInput(), getResult()); }

LogicalResult ScaledMatmulOp::verify() {
  const ArrayRef<int64_t> lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs()), result = shapeOf(*this);
  if (columnsOf(lhs) != columnsOf(rhs) || rowsOf(lhs) != rowsOf(result) ||
      rowsOf(rhs) != columnsOf(result))
    return emitOpError() << "needs matrices of m x k and n x k, and a result of m x n";
  if (getBias() && !typeOf(*this).getElementType().isBF16())
    return emitOpError() << "can add a bias only to a bf16 result";
  return success();
}

} // namespace gptc::gpt
