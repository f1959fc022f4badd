// Looks for races in the packed program. It knows only the arena's bytes and the order of ops, so
// it shares no reasoning with the scheduler or the packer, whose mistakes it is there to catch.
#include "gptc/Transforms/Passes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_VERIFYSTREAMS
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct Bytes {
  int64_t begin, end;
  bool written;
};

/// For each operand, every byte that it covers on any rank.
FailureOr<SmallVector<Bytes>> bytesOf(exec::LaunchOp launch, const SymbolTable &symbols) {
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
        range.bytes += (gpt::meshOf(launch).data - 1) * state.getBytes();
    }
    if (!base)
      return launch.emitError() << "uses operand #" << index << ", which has no place in the arena";
    const int64_t begin = static_cast<int64_t>(*base) + range.offset;
    all.push_back({begin, begin + range.bytes, index >= launch.getInputs().size()});
  }
  return all;
}

LogicalResult verifyApart(exec::LaunchOp launch, ArrayRef<Bytes> own, exec::LaunchOp collective,
                          ArrayRef<Bytes> theirs) {
  for (auto [index, a] : llvm::enumerate(own)) {
    for (const Bytes &b : theirs) {
      if ((!a.written && !b.written) || a.begin >= b.end || b.begin >= a.end)
        continue;
      InFlightDiagnostic error = launch.emitError();
      error << (a.written ? "writes" : "reads") << " operand #" << index << " while a collective "
            << (b.written ? "writes" : "reads") << " byte " << std::max(a.begin, b.begin);
      error.attachNote(collective.getLoc()) << "it started here";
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
    if (!launch.getStarted() && symbols.lookup<exec::CollectiveOp>(launch.getKernel()))
      return launch.emitError("is a collective that has not been scheduled");
    FailureOr<SmallVector<Bytes>> own = bytesOf(launch, symbols);
    if (failed(own))
      return failure();
    for (auto &[collective, theirs] : underWay)
      if (failed(verifyApart(launch, *own, collective, theirs)))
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
