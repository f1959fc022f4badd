// Plans workspaces, and chooses the form of each CUDA kernel.
#include "gptc/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <numeric>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_CONFIGUREKERNELS
#include "gptc/Transforms/Passes.h.inc"

namespace {

constexpr int64_t widestAccess = 16;

int64_t elementBytesOf(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getElementTypeBitWidth() / 8;
}

/// The most lanes, up to a 16-byte access, at which every access of every launch is aligned.
int64_t chooseLanes(exec::KernelOp kernel, ArrayRef<exec::LaunchOp> launches) {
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

/// Threads per row: at most a warp if that leaves each thread at most four accesses, and otherwise
/// more, up to a block. With few accesses per thread, column sums stay in registers.
int64_t chooseThreads(uint64_t accesses) {
  constexpr uint64_t warp = 32;
  constexpr uint64_t block = 1024;
  return std::clamp(std::bit_ceil(llvm::divideCeil(accesses, 4)),
                    std::min(warp, std::bit_ceil(accesses)), block);
}

/// The register limit per thread, if any. By default ptxas uses few registers, which suits a kernel
/// without sums, but spills sums, a sine's range reduction, and scalar code around a division. A
/// kernel with sums has only 1,024 blocks, so aim for four blocks per SM, or for three if each
/// thread keeps too many values live.
std::optional<uint64_t> limitRegisters(exec::KernelOp kernel) {
  constexpr uint64_t forFourBlocks = 128, forThreeBlocks = 168, all = 255;
  int64_t keptRows = 0;
  bool hasSines = false;
  kernel.walk([&](Operation *op) {
    keptRows += isa<exec::StoreOp, exec::SumRowsOp>(op) && isa<exec::SweepOp>(op->getParentOp());
    hasSines |= isa<math::SinOp, math::CosOp>(op);
  });
  if (hasSines || kernel.getColumns() == 1)
    return all;
  if (kernel.getSums().empty())
    return std::nullopt;
  const int64_t threads = kernel.getTeam()->front(), lanes = kernel.getTeam()->back();
  const int64_t kept =
      keptRows * roundUp(ceilDiv(kernel.getColumnsAttr().getInt(), threads), lanes);
  return kept <= 48 ? forFourBlocks : kept <= 72 ? forThreeBlocks : all;
}

/// A kernel that reads 16-bit inputs may use fast math, since rounding those inputs has already
/// lost far more accuracy.
bool reads16Bit(exec::KernelOp kernel) {
  return kernel
      .walk([](exec::LoadOp load) {
        return elementBytesOf(load.getBuffer()) == 2 ? WalkResult::interrupt()
                                                     : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Tensor cores are fed by 16-byte copies of each head's rows.
bool suitsTensorCores(const AttentionShape &shape, ArrayRef<exec::LaunchOp> launches) {
  const auto aligned = [](int64_t halves) { return 2 * halves % widestAccess == 0; };
  const int64_t steps[] = {
      shape.headSize, shape.valueSize,   shape.strideQ,     shape.strideK,     shape.strideV,
      shape.strideO,  shape.strideGradO, shape.strideGradQ, shape.strideGradK, shape.strideGradV};
  return shape.type != ElementType::F32 && llvm::all_of(steps, aligned) &&
         llvm::all_of(launches, [](exec::LaunchOp launch) {
           return llvm::all_of(launch.getOperands(), [](Value buffer) {
             return exec::rangeOf(buffer).offset % widestAccess == 0;
           });
         });
}

/// 0 for a kernel that is not attention.
int64_t headSizeOf(Operation *kernel) {
  return llvm::TypeSwitch<Operation *, int64_t>(kernel)
      .Case<exec::AttentionOp, exec::CachedAttentionOp>(
          [](auto op) { return op.getShape().headSize; })
      .Default(int64_t{0});
}

/// Whether a library kernel has an operand type that only CUDA has. A collective moves any type.
bool needsCuda(Operation *kernel) {
  return !isa<exec::CollectiveOp>(kernel) &&
         llvm::any_of(kernel->getAttrs(), [](NamedAttribute attribute) {
           auto type = dyn_cast<TypeAttr>(attribute.getValue());
           return type && !type.getValue().isF32() && !type.getValue().isBF16();
         });
}

struct ConfigureKernels : impl::ConfigureKernelsBase<ConfigureKernels> {
  using Base::Base;

  void configureForCuda(Operation *kernel, ArrayRef<exec::LaunchOp> launches) const {
    llvm::TypeSwitch<Operation *>(kernel)
        .Case([&](exec::MatmulOp op) { op.setTf32(tf32 && op.getInput().isF32()); })
        .Case([&](exec::GroupedMatmulOp op) { op.setCutlass(cutlass && !op.getType().isF32()); })
        .Case([&](exec::AttentionOp op) {
          op.setFlash(suitsTensorCores(op.getShape(), launches));
          op.configureLibrary(cudnn, deterministic, sm);
        })
        .Case([&](exec::CachedAttentionOp op) {
          const CachedAttentionShape shape = op.getShape();
          op.setFlash(shape.queries > 1 && suitsTensorCores(shape.tiled(shape.keyHeads), launches));
        })
        .Case([&](exec::KernelOp op) {
          const int64_t lanes = chooseLanes(op, launches);
          op.setTeam(ArrayRef<int64_t>{chooseThreads(op.getColumns() / lanes), lanes});
          op.setFast(reads16Bit(op));
          op.setRegisters(limitRegisters(op));
        });
  }

  void planWorkspace(Operation *kernel, exec::LaunchOp launch) const {
    const int64_t bytes = cast<exec::KernelDefinition>(kernel).getWorkspaceBytes(
        cuda ? Backend::Cuda : Backend::Cpu, launch.getRowsAttr().getInt(), threads);
    if (!bytes || launch.getWorkspace())
      return;
    OpBuilder builder(launch);
    const auto type =
        MemRefType::get(ceilDiv(bytes, elementBytes(ElementType::F32)), builder.getF32Type());
    launch.getWorkspaceMutable().assign(exec::AllocOp::create(
        builder, launch.getLoc(), type, nullptr, exec::runsOnHost(kernel), nullptr));
  }

  void runOnOperation() override {
    DenseMap<StringRef, SmallVector<exec::LaunchOp>> launches;
    getOperation().walk(
        [&](exec::LaunchOp launch) { launches[launch.getKernel()].push_back(launch); });
    for (Operation &kernel : getOperation().getOps()) {
      if (!isa<exec::KernelDefinition>(kernel))
        continue;
      const ArrayRef<exec::LaunchOp> own = launches[SymbolTable::getSymbolName(&kernel)];
      if (cuda && !exec::runsOnHost(&kernel))
        configureForCuda(&kernel, own);
      if (const int64_t size = headSizeOf(&kernel); cuda && size > cudaLargestHead) {
        kernel.emitError() << "the head size is " << size << ", and the CUDA targets take at most "
                           << cudaLargestHead;
        return signalPassFailure();
      }
      if (!cuda && needsCuda(&kernel)) {
        kernel.emitOpError("is only implemented in f32 and bf16 on the CPU");
        return signalPassFailure();
      }
      for (const exec::LaunchOp launch : own)
        planWorkspace(&kernel, launch);
    }
  }
};

} // namespace
} // namespace gptc
