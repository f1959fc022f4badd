// Counts the FLOPs and bytes that a launch cannot do without.
#include "gptc/Dialect/Exec/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc::exec {

constexpr int64_t floatBytes = elementBytes(ElementType::F32);

Work MatmulOp::getWork(LaunchOp & /*launch*/) {
  const MatmulShape shape = getShape();
  const int64_t result = shape.m * shape.n * (shape.accumulate || shape.strideBias ? 2 : 1) +
                         shape.n * shape.addsRow();
  return {2 * shape.m * shape.n * shape.k,
          (shape.m + shape.n) * shape.k * elementBytes(shape.input) +
              result * elementBytes(shape.output)};
}

/// Forward makes two products over half of the square, and backward four; those that tiling
/// repeats are not counted. Backward moves a gradient for each tensor besides.
Work AttentionOp::getWork(LaunchOp &launch) {
  const AttentionShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  const int64_t times = shape.backward ? 2 : 1;
  const int64_t elements = 2 * (shape.heads + shape.keyHeads) * shape.headSize;
  return {times * 2 * rows * shape.sequence * shape.heads * shape.headSize,
          rows * (times * elements * elementBytes(shape.type) + shape.heads * floatBytes)};
}

Work ScatterOp::getWork(LaunchOp &launch) {
  const ScatterShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  return {rows * shape.columns, shape.columns * (rows * elementBytes(shape.values) +
                                                 2 * std::min(rows, shape.tableRows) * floatBytes)};
}

Work SortOp::getWork(LaunchOp &launch) {
  const int64_t rows = launch.getRowsAttr().getInt();
  return {0, rows * int64_t{sizeof(int32_t) + sizeof(RowOrder)}};
}

/// Every expert is taken to have some rows.
Work GroupedMatmulOp::getWork(LaunchOp &launch) {
  const GroupedMatmulShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  const int64_t size = elementBytes(shape.type), matrix = shape.outputs * shape.inputs;
  const int64_t weightBytes = shape.form == GroupedMatmulShape::Form::WeightGradient
                                  ? floatBytes * (shape.accumulate ? 2 : 1)
                                  : size;
  return {2 * rows * matrix,
          rows * (shape.outputs + shape.inputs) * size + shape.experts * matrix * weightBytes};
}

Work GroupedSumOp::getWork(LaunchOp &launch) {
  const GroupedSumShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  return {rows * shape.columns,
          shape.columns * (rows * elementBytes(shape.type) + shape.experts * floatBytes)};
}

/// An element that several sweeps or rows load is counted once, as if a cache kept it.
Work KernelOp::getWork(LaunchOp &launch) {
  const int64_t rows = launch.getRowsAttr().getInt();
  const auto elementsOf = [&](Operation *op) {
    return rows * (isa<SweepOp>(op->getParentOp()) ? getColumnsAttr().getInt() : 1);
  };
  DenseSet<std::pair<Value, AffineMap>> inCache;
  Work work;
  const auto move = [&](auto access) {
    const int64_t size = access.getBuffer().getType().getElementTypeBitWidth() / 8;
    const Value buffer = launch.getOperand(cast<BlockArgument>(access.getBuffer()).getArgNumber());
    if (inCache.insert({access.getBuffer(), access.getMap()}).second || isa<StoreOp>(access))
      work.bytes += std::min(elementsOf(access) * size, bytesOf(buffer));
  };
  walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>(move).Case([&](SumRowsOp sum) {
      work.bytes += sum.getShape().columns * floatBytes * (sum.getAccumulate() ? 2 : 1);
    });
    if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) && op->getNumOperands())
      work.flops += elementsOf(op);
  });
  return work;
}

Work CollectiveOp::getWork(LaunchOp &launch) {
  const CollectiveShape shape = getShape();
  return {0, bytesSent(shape.kind, gpt::meshOf(launch).size(shape.axis),
                       gpt::sumOf(countsOf(launch)) * elementBytes(shape.type))};
}

Work TransferOp::getWork(LaunchOp &launch) {
  return {0, gpt::sumOf(llvm::map_to_vector(launch.getInputs(), bytesOf))};
}

Arithmetic arithmeticOf(Operation *kernel) {
  if (auto matmul = dyn_cast<MatmulOp>(kernel))
    return matmul.getHalfInput() ? Arithmetic::Half
           : matmul.getTf32()    ? Arithmetic::Tf32
                                 : Arithmetic::Fp32;
  return llvm::TypeSwitch<Operation *, Arithmetic>(kernel)
      .Case<AttentionOp, GroupedMatmulOp>(
          [](auto op) { return op.getHalf() ? Arithmetic::Half : Arithmetic::Fp32; })
      .Default(Arithmetic::Fp32);
}

StringRef categoryOf(Operation *kernel) {
  if (auto generated = dyn_cast<KernelOp>(kernel))
    return generated.getHost() ? "host" : "generated";
  return kernel->getName().stripDialect();
}

std::optional<int> queueOf(Operation *kernel) {
  if (auto collective = dyn_cast<CollectiveOp>(kernel))
    return gptc::queueOf(collective.getShape().axis);
  if (auto transfer = dyn_cast<TransferOp>(kernel))
    return gptc::queueOf(transfer.getToHost() ? OffloadQueue::ToHost : OffloadQueue::ToDevice);
  if (auto generated = dyn_cast<KernelOp>(kernel); generated && generated.getHost())
    return gptc::queueOf(OffloadQueue::Host);
  return std::nullopt;
}

} // namespace gptc::exec
