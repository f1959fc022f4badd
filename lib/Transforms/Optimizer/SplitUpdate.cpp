// Splits kernels over offloaded flat state into pieces. An unsplit kernel would need all that state
// on the host, or on the device, at once. A piece needs little memory, and can be transferred while
// another is computed.
#include "gptc/Transforms/Passes.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SPLITUPDATE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Bounds the launches, however small the pieces are asked to be.
constexpr int64_t maxPieces = 1024;

/// Each buffer's row stride in elements, or 0 for a buffer that all rows share. Returns nothing if
/// the kernel cannot be launched on a subrange of its rows.
std::optional<SmallVector<int64_t>> findRowStrides(exec::KernelOp kernel, size_t buffers) {
  SmallVector<int64_t> strides(buffers, -1);
  const AffineExpr row = getAffineDimExpr(0, kernel.getContext());
  const auto note = [&](Value buffer, int64_t stride) {
    int64_t &known = strides[cast<BlockArgument>(buffer).getArgNumber()];
    return llvm::is_contained({int64_t{-1}, stride}, std::exchange(known, stride));
  };
  const WalkResult result = kernel.walk([&](Operation *op) {
    const bool fine = llvm::TypeSwitch<Operation *, bool>(op)
                          .Case<exec::LoadOp, exec::StoreOp>([&](auto access) {
                            const AffineExpr start = exec::rowStart(access.getMap());
                            const int64_t stride = start.getLargestKnownDivisor();
                            return start == row * stride && note(access.getBuffer(), stride);
                          })
                          .Case([&](exec::SumRowsOp sum) {
                            return sum.getAccumulate() && note(sum.getBuffer(), 0);
                          })
                          .Case<exec::IndexOp, exec::RowKeyOp>([](auto) { return false; })
                          .Default(true);
    return fine ? WalkResult::advance() : WalkResult::interrupt();
  });
  return result.wasInterrupted() ? std::nullopt : std::optional(strides);
}

void split(exec::LaunchOp launch, exec::KernelOp kernel, int64_t bytes) {
  const auto strides = findRowStrides(kernel, launch.getNumOperands());
  const int64_t rows = launch.getRowsAttr().getInt();
  const int64_t largest =
      *llvm::max_element(llvm::map_to_vector(launch.getOperands(), exec::bytesOf));
  const int64_t step = ceilDiv(rows, std::min(ceilDiv(largest, bytes), maxPieces));
  if (!strides || step >= rows)
    return;
  OpBuilder builder(launch);
  for (int64_t first = 0; first < rows; first += step) {
    SmallVector<Value> operands(launch.getOperands());
    for (auto [operand, stride] : llvm::zip(operands, *strides)) {
      if (stride <= 0)
        continue;
      const auto type = cast<MemRefType>(operand.getType());
      const int64_t count = std::min(step * stride, type.getNumElements() - first * stride);
      operand = exec::ViewOp::create(builder, launch.getLoc(), type.clone(count), operand,
                                     first * stride);
    }
    auto piece = cast<exec::LaunchOp>(builder.clone(*launch));
    piece->setOperands(operands);
    piece.setRows(std::min(step, rows - first));
  }
  launch.erase();
}

struct SplitUpdate : impl::SplitUpdateBase<SplitUpdate> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    llvm::MapVector<exec::KernelOp, exec::KernelOp> hostTwins;
    DenseSet<Operation *> usedOnDevice;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      for (exec::LaunchOp launch : llvm::to_vector(entry.getOps<exec::LaunchOp>())) {
        auto kernel = symbols.lookup<exec::KernelOp>(launch.getKernel());
        const gpt::Phase phase = gpt::originOf(launch).getPhase();
        int64_t onHost = 0, onDevice = 0;
        for (const Value operand : launch.getOperands())
          (exec::isOnHost(operand, symbols) ? onHost : onDevice) += exec::bytesOf(operand);
        // Initialisation always runs on the device, since the host's math functions round
        // differently.
        if (kernel && phase == gpt::Phase::Update && onHost >= onDevice) {
          exec::KernelOp &twin = hostTwins[kernel];
          if (!twin) {
            twin = kernel.clone();
            twin.setHost(true);
            twin.setSymName((kernel.getSymName() + "_on_host").str());
            symbols.insert(twin, kernel->getIterator());
          }
          launch.setKernel(twin.getSymName());
        } else {
          usedOnDevice.insert(kernel);
        }
        if (kernel && onHost && (phase == gpt::Phase::Update || phase == gpt::Phase::Init))
          split(launch, kernel, std::max<int64_t>(bytes, 1));
      }
    }
    for (const exec::KernelOp kernel : llvm::make_first_range(hostTwins))
      if (!usedOnDevice.contains(kernel))
        symbols.erase(kernel);
  }
};

} // namespace
} // namespace gptc
