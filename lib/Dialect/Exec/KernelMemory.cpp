// How each kind of kernel uses memory: its workspace, and the outputs that it sets whole.
#include "gptc/Dialect/Exec/Ops.h"

using namespace mlir;

namespace gptc::exec {

int64_t MatmulOp::getWorkspaceBytes(Backend backend, int64_t /*rows*/, int threads) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape())
                                  : cpuWorkspaceBytes(getShape(), threads);
}

int64_t GroupedMatmulOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  return backend == Backend::Cuda ? 0 : cpuWorkspaceBytes(getShape().product(rows), threads);
}

int64_t AttentionOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows)
                                  : cpuWorkspaceBytes(getShape(), rows, threads);
}

int64_t ScatterOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows) : 0;
}

int64_t SortOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows) : 0;
}

int64_t KernelOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  int64_t floats = 0;
  for (SumRowsOp sum : getSums())
    floats += partialFloats(sum.getShape().columns);
  return floats * elementBytes(ElementType::F32) *
         sumParts(getHost() ? Backend::Cpu : backend, rows, getColumnsAttr().getInt());
}

bool MatmulOp::overwrites(unsigned /*operand*/, int64_t elements, int64_t /*rows*/) {
  return !getAccumulate() && getShape().m * getShape().n == elements;
}

bool GroupedMatmulOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return getForm() == gpt::GroupedForm::WeightGradient && !getAccumulate();
}

bool CollectiveOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return true;
}

bool KernelOp::overwrites(unsigned operand, int64_t elements, int64_t rows) {
  const Value buffer = getBody()->getArgument(operand);
  if (!buffer.hasOneUse())
    return false;
  if (auto sum = dyn_cast<SumRowsOp>(*buffer.user_begin()))
    return !sum.getAccumulate();
  auto store = dyn_cast<StoreOp>(*buffer.user_begin());
  return store &&
         elements == rows * (variesWithColumn(store.getMap()) ? getColumnsAttr().getInt() : 1);
}

} // namespace gptc::exec
