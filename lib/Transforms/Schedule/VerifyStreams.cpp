// Looks for races in the packed program. It knows only the arena's bytes and the order of ops, so
// it shares no reasoning with the scheduler or the packer, whose mistakes it is there to catch.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Stages.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_VERIFYSTREAMS
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct Bytes {
  int64_t begin, end;
  bool written, host;
};

/// For each operand, every byte that it covers on any rank.
FailureOr<SmallVector<Bytes>> accessedBytes(exec::LaunchOp launch, const SymbolTable &symbols) {
  SmallVector<Bytes> all;
  for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
    exec::Range range = exec::rangeOf(operand);
    std::optional<uint64_t> base;
    if (auto alloc = range.root.getDefiningOp<exec::AllocOp>()) {
      base = alloc.getArena();
    } else if (auto buffer = range.root.getDefiningOp<exec::StateOp>()) {
      auto state = symbols.lookup<gpt::StateOp>(buffer.getState());
      base = symbols.lookup<gpt::StateOp>(state.getWithin().value_or(buffer.getState())).getArena();
      range.offset += state.getOffsetBytes();
      if (state.getByRank())
        range.bytes += (state.countShards() - 1) * state.getBytes();
    }
    if (!base)
      return launch.emitError() << "uses operand #" << index << ", which has no place in the arena";
    const int64_t begin = static_cast<int64_t>(*base) + range.offset;
    all.push_back({begin, begin + range.bytes, index >= launch.getInputs().size(),
                   exec::isOnHost(operand, symbols)});
  }
  return all;
}

StringRef nameOf(Operation *kernel) {
  return isa<exec::CollectiveOp>(kernel) ? "a collective"
         : isa<exec::TransferOp>(kernel) ? "a transfer"
                                         : "a host kernel";
}

LogicalResult verifyApart(exec::LaunchOp launch, ArrayRef<Bytes> own, exec::LaunchOp started,
                          ArrayRef<Bytes> theirs, const SymbolTable &symbols) {
  for (auto [index, a] : llvm::enumerate(own)) {
    for (const Bytes &b : theirs) {
      if ((!a.written && !b.written) || a.host != b.host || a.begin >= b.end || b.begin >= a.end)
        continue;
      InFlightDiagnostic error = launch.emitError();
      error << (a.written ? "writes" : "reads") << " operand #" << index << " while "
            << nameOf(symbols.lookup(started.getKernel())) << " "
            << (b.written ? "writes" : "reads") << " byte " << std::max(a.begin, b.begin);
      error.attachNote(started.getLoc()) << "it started here";
      return error;
    }
  }
  return success();
}

LogicalResult verifyEntry(func::FuncOp entry, const SymbolTable &symbols) {
  llvm::MapVector<exec::LaunchOp, SmallVector<Bytes>> underWay;
  for (Operation &op : entry.getOps()) {
    if (auto done = dyn_cast<exec::DoneOp>(op))
      underWay.erase(done.getLaunch());
    auto launch = dyn_cast<exec::LaunchOp>(op);
    if (!launch)
      continue;
    if (Operation *kernel = symbols.lookup(launch.getKernel());
        !launch.getStarted() && exec::queueOf(kernel))
      return launch.emitError() << "is " << nameOf(kernel) << " that has not been scheduled";
    if (boundaryOf(launch, symbols) && !underWay.empty())
      return underWay.front().first.emitError("is still under way when its task ends");
    FailureOr<SmallVector<Bytes>> own = accessedBytes(launch, symbols);
    if (failed(own))
      return failure();
    for (auto &[started, theirs] : underWay)
      if (failed(verifyApart(launch, *own, started, theirs, symbols)))
        return failure();
    if (launch.getStarted())
      underWay[launch] = std::move(*own);
  }
  if (!underWay.empty())
    return underWay.front().first.emitError("is still under way when its entry point ends");
  return success();
}

struct VerifyStreams : impl::VerifyStreamsBase<VerifyStreams> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (failed(verifyEntry(entry, symbols)))
        signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace gptc
