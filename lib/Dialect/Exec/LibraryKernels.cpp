// For each library kernel: its verifier, its workspace size, which outputs it fully overwrites, and
// the minimum FLOPs and bytes of a launch.
#include "gptc/Dialect/Exec/Ops.h"

#include "support/contract/AttentionMask.h"
#include "support/contract/CudaWorkspace.h"

#include <cmath>

using namespace mlir;

namespace gptc::exec {

constexpr int64_t floatBytes = elementBytes(ElementType::F32);

static Arithmetic arithmeticIn(Type type) {
  return type.isF32() ? Arithmetic::Fp32 : type.isFloat(8) ? Arithmetic::Fp8 : Arithmetic::Half;
}

// Matrix products.

LogicalResult MatmulOp::verify() {
  if (getStrideBias() && !getBias())
    return emitOpError() << "has a stride_bias but no bias";
  if (getStrideBias() && getAccumulate())
    return emitOpError() << "cannot both accumulate and add a bias that is a matrix";
  if (!getEpilogue())
    return success();
  KernelOp epilogue = findEpilogue();
  if (!epilogue || epilogue.getProductParts().value_or(0) * epilogue.getColumns() != getN())
    return emitOpError() << "needs an earlier kernel " << getEpilogueAttr()
                         << " whose product_parts have " << getN() << " columns in all";
  if (!getEpilogueOperands() || getTransposeA() || getAccumulate() || getStrideBias())
    return emitOpError() << "has an epilogue, so it needs epilogue_operands, and cannot have "
                            "transpose_a, accumulate or stride_bias";
  return success();
}

KernelOp MatmulOp::findEpilogue() {
  // It is near, whereas a search from the module's start would pass every state.
  for (Operation *op = getEpilogue() ? (*this)->getPrevNode() : nullptr; op; op = op->getPrevNode())
    if (auto kernel = dyn_cast<KernelOp>(op);
        kernel && kernel.getSymNameAttr() == getEpilogueAttr().getAttr())
      return kernel;
  return nullptr;
}

int64_t MatmulOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  KernelOp epilogue = findEpilogue();
  if (!epilogue)
    return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape())
                                    : cpuWorkspaceBytes(getShape(), threads);
  int64_t recordFloats = 0;
  for (SumRowsOp sum : epilogue.getSums())
    recordFloats += partialFloats(sum.getShape().columns);
  if (backend == Backend::Cpu)
    return cpuWorkspaceBytes(getShape(), epilogue.getEpilogueShape(), recordFloats, threads);
  return std::max({cudaWorkspaceBytes(getShape()),
                   epilogue.getWorkspaceBytes(backend, rows, threads),
                   CudaEpilogueWorkspace(epilogue.getEpilogueShape(), rows, recordFloats).bytes});
}

bool MatmulOp::overwrites(unsigned operand, int64_t elements, int64_t rows) {
  if (KernelOp epilogue = findEpilogue()) {
    const auto isOutput = [](Value buffer) {
      return llvm::any_of(buffer.getUsers(), llvm::IsaPred<StoreOp, SumRowsOp>);
    };
    const Block::BlockArgListType arguments = epilogue.getBody()->getArguments();
    // Among the launch's operands, the product comes just before the epilogue's outputs.
    const unsigned argument = operand - 2 - getBias();
    if (argument >= llvm::find_if(arguments, isOutput) - arguments.begin())
      return epilogue.overwrites(argument, elements, rows);
  }
  return !getAccumulate() && getShape().m * getShape().n == elements;
}

Arithmetic MatmulOp::getArithmetic() {
  return getTf32() ? Arithmetic::Tf32 : arithmeticIn(getInput());
}

Work MatmulOp::getProductWork() {
  const MatmulShape shape = getShape();
  const int64_t result = shape.m * shape.n * (shape.accumulate || shape.strideBias ? 2 : 1) +
                         shape.n * shape.addsRow();
  return {2 * shape.m * shape.n * shape.k,
          (shape.m + shape.n) * shape.k * elementBytes(shape.input) +
              result * elementBytes(shape.output)};
}

Work MatmulOp::getWork(LaunchOp & /*launch*/) {
  Work work = getProductWork();
  if (KernelOp epilogue = findEpilogue()) {
    const MatmulShape shape = getShape();
    SmallVector<int64_t> sizes{0};
    for (const Type type : getEpilogueOperandsAttr().getAsValueRange<TypeAttr>())
      sizes.push_back(cast<MemRefType>(type).getNumElements() *
                      elementBytes(elementTypeOf(cast<MemRefType>(type).getElementType())));
    work.bytes += epilogue.getWork(shape.m, sizes).bytes;
    work.bytes -= epilogue.getKeepsProduct() ? 0 : shape.m * shape.n * elementBytes(shape.output);
  }
  return work;
}

// Casts to FP8.

bool QuantizeOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return true;
}

Work QuantizeOp::getWork(LaunchOp &launch) {
  const QuantizeShape shape = getShape();
  return {0, launch.getRowsAttr().getInt() * shape.columns *
                 (elementBytes(shape.input) + shape.straight + shape.transposed)};
}

// NF4.

bool DequantizeOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return true;
}

Work DequantizeOp::getWork(LaunchOp &launch) {
  const DequantizeShape shape = getShape();
  const int64_t packedBytes = int64_t{4} * Nf4Row{shape.columns, shape.doubly}.words();
  return {0, launch.getRowsAttr().getInt() *
                 (packedBytes + int64_t{shape.columns} * elementBytes(shape.type))};
}

// Attention.

LogicalResult AttentionOp::verify() {
  if (getBackward() &&
      !(getStrideGradO() && getStrideGradQ() && getStrideGradK() && getStrideGradV()))
    return emitOpError() << "is backward, so it needs the strides of its four gradients";
  return success();
}

void AttentionOp::configureLibrary(bool allowed, bool deterministic, int sm) {
  setAtomic(getBackward() && !deterministic);
  setCudnn(allowed && getFlash() && cudnnMayBeFaster(getShape(), sm) &&
           !cudnnObstacle(getShape(), sm));
}

int64_t AttentionOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows)
                                  : cpuWorkspaceBytes(getShape(), rows, threads);
}

Arithmetic AttentionOp::getArithmetic() { return arithmeticIn(getType()); }

/// Counts two GEMMs forward and four backward, each over the visible part of the score matrix.
/// GEMMs that tiling recomputes are not counted. Backward also moves a gradient for each tensor.
Work AttentionOp::getWork(LaunchOp &launch) {
  const AttentionShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  const int64_t times = shape.backward ? 2 : 1;
  const int64_t sizes = shape.headSize + shape.valueSize;
  const int64_t elements = (shape.heads + shape.keyHeads) * sizes;
  const int64_t flopsPerColumn =
      std::llround(2 * AttentionMask::visibleShare(shape.sequence, shape.window) *
                   static_cast<double>(shape.sequence));
  return {times * flopsPerColumn * rows * shape.heads * sizes,
          rows * (times * elements * elementBytes(shape.type) + shape.heads * floatBytes)};
}

int64_t CachedAttentionOp::getWorkspaceBytes(Backend backend, int64_t /*rows*/, int threads) {
  return backend == Backend::Cuda ? getShape().resultBytes()
                                  : cpuWorkspaceBytes(getShape(), threads);
}

Arithmetic CachedAttentionOp::getArithmetic() { return arithmeticIn(getType()); }

/// Assumes that the cache is half full, or that the window is full.
Work CachedAttentionOp::getWork(LaunchOp & /*launch*/) {
  const CachedAttentionShape shape = getShape();
  const int64_t keys = shape.window ? shape.window : ceilDiv(shape.capacity, 2);
  const int64_t sizes = shape.headSize + shape.valueSize;
  return {2 * keys * shape.queries * shape.heads * sizes,
          (shape.queries * shape.heads + keys * shape.keyHeads) * sizes * elementBytes(shape.type)};
}

// The gradient of an embedding.

int64_t ScatterOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows) : 0;
}

Work ScatterOp::getWork(LaunchOp &launch) {
  const ScatterShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  return {rows * shape.columns, shape.columns * (rows * elementBytes(shape.values) +
                                                 2 * std::min(rows, shape.tableRows) * floatBytes)};
}

// Sorting choices by their experts.

int64_t SortOp::getWorkspaceBytes(Backend backend, int64_t rows, int /*threads*/) {
  return backend == Backend::Cuda ? cudaWorkspaceBytes(getShape(), rows) : 0;
}

Work SortOp::getWork(LaunchOp &launch) {
  const int64_t rows = launch.getRowsAttr().getInt();
  return {0, rows * int64_t{sizeof(int32_t) + sizeof(RowOrder)}};
}

// Grouped GEMMs, one for each expert.

int64_t GroupedMatmulOp::getWorkspaceBytes(Backend backend, int64_t rows, int threads) {
  return backend == Backend::Cuda ? CudaRowPieces(getShape(), rows).bytes
                                  : cpuWorkspaceBytes(getShape().product(rows), threads);
}

bool GroupedMatmulOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return getForm() == gpt::GroupedForm::WeightGradient && !getAccumulate();
}

Arithmetic GroupedMatmulOp::getArithmetic() { return arithmeticIn(getType()); }

/// Assumes that every expert gets at least one row, and every expert rank an equal share.
Work GroupedMatmulOp::getWork(LaunchOp &launch) {
  const GroupedMatmulShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt() / gpt::meshOf(*this).expert;
  const int64_t size = elementBytes(shape.type), matrix = shape.outputs * shape.inputs;
  const int64_t weightBytes = shape.form == GroupedMatmulShape::Form::WeightGradient
                                  ? floatBytes * (shape.accumulate ? 2 : 1)
                                  : size;
  return {2 * rows * matrix,
          rows * (shape.outputs + shape.inputs) * size + shape.experts * matrix * weightBytes};
}

// Row sums for each expert.

Work GroupedSumOp::getWork(LaunchOp &launch) {
  const GroupedSumShape shape = getShape();
  const int64_t rows = launch.getRowsAttr().getInt();
  return {rows * shape.columns,
          shape.columns * (rows * elementBytes(shape.type) + shape.experts * floatBytes)};
}

// Collectives and transfers.

bool CollectiveOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return true;
}

Work CollectiveOp::getWork(LaunchOp &launch) {
  const CollectiveShape shape = getShape();
  return {0, bytesSent(shape.kind, gpt::meshOf(launch).size(shape.axes),
                       gpt::sumOf(countsOf(launch, shape)) * elementBytes(shape.type))};
}

bool BoundaryOp::overwrites(unsigned /*operand*/, int64_t /*elements*/, int64_t /*rows*/) {
  return true;
}

Work BoundaryOp::getWork(LaunchOp &launch) {
  return {0, gpt::sumOf(llvm::map_to_vector(launch.getInputs(), bytesOf))};
}

Work TransferOp::getWork(LaunchOp &launch) {
  return {0, gpt::sumOf(llvm::map_to_vector(launch.getInputs(), bytesOf))};
}

} // namespace gptc::exec
