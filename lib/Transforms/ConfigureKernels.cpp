// Plans workspaces, and shapes the teams of CUDA threads.
#include "gptc/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <numeric>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_CONFIGUREKERNELS
#include "gptc/Transforms/Passes.h.inc"

namespace {

int64_t elementBytesOf(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getElementTypeBitWidth() / 8;
}

/// The most lanes, up to a 16-byte access, at which every access of every launch is aligned.
int64_t chooseLanes(exec::KernelOp kernel, ArrayRef<exec::LaunchOp> launches) {
  constexpr int64_t widestAccess = 16;
  int64_t wanted = widestAccess / elementBytes(ElementType::F32);
  int64_t divisor = kernel.getColumnsAttr().getInt();
  const auto visit = [&](auto access) {
    if (!exec::variesWithColumn(access.getMap()))
      return;
    const int64_t bytes = elementBytesOf(access.getBuffer());
    wanted = std::max(wanted, widestAccess / bytes);
    divisor = std::gcd(divisor, exec::rowStart(access.getMap()).getLargestKnownDivisor());
    const unsigned operand = cast<BlockArgument>(access.getBuffer()).getArgNumber();
    for (exec::LaunchOp launch : launches)
      divisor = std::gcd(divisor, exec::rangeOf(launch.getOperand(operand)).offset / bytes);
  };
  kernel.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<exec::LoadOp, exec::StoreOp>(visit);
  });
  return std::gcd(divisor, wanted);
}

/// A warp, or less, while that leaves each thread at most four accesses; then more, up to a block.
/// Few accesses a thread keep its column sums in registers.
int64_t chooseThreads(uint64_t accesses) {
  constexpr uint64_t warp = 32;
  constexpr uint64_t block = 1024;
  return std::clamp(std::bit_ceil(llvm::divideCeil(accesses, 4)),
                    std::min(warp, std::bit_ceil(accesses)), block);
}

struct ConfigureKernels : impl::ConfigureKernelsBase<ConfigureKernels> {
  using Base::Base;

  int64_t workspaceBytes(Operation *kernel, int64_t rows) const {
    return llvm::TypeSwitch<Operation *, int64_t>(kernel)
        .Case([&](exec::MatmulOp op) {
          return cuda ? cudaWorkspaceBytes(op.getShape())
                      : cpuWorkspaceBytes(op.getShape(), threads);
        })
        .Case([&](exec::AttentionOp op) {
          return cuda ? cudaWorkspaceBytes(op.getShape(), rows)
                      : cpuWorkspaceBytes(op.getShape(), rows, threads);
        })
        .Case(
            [&](exec::ScatterOp op) { return cuda ? cudaWorkspaceBytes(op.getShape(), rows) : 0; })
        .Case([&](exec::KernelOp op) {
          int64_t floats = 0;
          for (exec::SumRowsOp sum : op.getSums())
            floats += partialFloats(sum.getShape().columns);
          return floats * elementBytes(ElementType::F32) *
                 sumParts(cuda ? Backend::Cuda : Backend::Cpu, rows, op.getColumnsAttr().getInt());
        });
  }

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    DenseMap<Operation *, SmallVector<exec::LaunchOp>> launches;
    getOperation().walk([&](exec::LaunchOp launch) {
      Operation *kernel = symbols.lookup(launch.getKernel());
      launches[kernel].push_back(launch);
      const int64_t bytes = workspaceBytes(kernel, launch.getRowsAttr().getInt());
      if (!bytes || launch.getWorkspace())
        return;
      OpBuilder builder(launch);
      const auto type =
          MemRefType::get(ceilDiv(bytes, elementBytes(ElementType::F32)), builder.getF32Type());
      launch.getWorkspaceMutable().assign(
          exec::AllocOp::create(builder, launch.getLoc(), type, nullptr));
    });
    if (!cuda)
      return;
    for (auto kernel : getOperation().getOps<exec::KernelOp>()) {
      const int64_t lanes = chooseLanes(kernel, launches[kernel]);
      kernel.setTeam(ArrayRef<int64_t>{chooseThreads(kernel.getColumns() / lanes), lanes});
    }
  }
};

} // namespace
} // namespace gptc
