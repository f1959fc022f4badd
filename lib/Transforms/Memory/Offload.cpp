// Gives each launch a local copy of every operand that lives in the other memory (host or device):
//
//   fetch 0;  fetch 1;  stage 0;  send 0;  fetch 2;  stage 1;  send 1;  ...
//
// The copies are scratch memory. Scheduling then overlaps each transfer with the next stage.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Accesses.h"
#include "gptc/Analysis/Stages.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "lib/Transforms/Utils/Rewrites.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_OFFLOAD
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// A buffer no larger than the alignment is never worth transferring twice.
bool isSmall(Value buffer) { return exec::bytesOf(buffer) <= bufferAlignment; }

/// Whether the launch sets every element of this operand, and reads none.
bool overwrites(exec::LaunchOp launch, Operation *kernel, size_t operand) {
  if (operand < launch.getInputs().size())
    return false;
  const int64_t elements = cast<MemRefType>(launch.getOperand(operand).getType()).getNumElements();
  return cast<exec::KernelDefinition>(kernel).overwrites(operand, elements,
                                                         launch.getRowsAttr().getInt());
}

/// Inserts one entry point's transfers. Position i means just before launch i.
class TransferInserter {
public:
  TransferInserter(Block &entry, SymbolTable &symbols)
      : entry(entry), symbols(symbols), accesses(symbols), builder(entry.getParent()->getContext()),
        launches(entry.getOps<exec::LaunchOp>()) {
    // A transfer may precede a buffer's first use, so move all launches after all buffer
    // definitions.
    for (const exec::LaunchOp launch : launches)
      launch->moveBefore(entry.getTerminator());
    if (!launches.empty())
      builder.setInsertionPoint(launches.front());
    findStages();
  }

  void parkActivations() {
    llvm::MapVector<Value, size_t> lastForward;
    // Maps an activation to its prefetched copy, or to itself if it is not offloaded.
    DenseMap<Value, Value> fetched;
    // What a pipeline sends or receives stays in its slot anyway.
    for (const exec::LaunchOp launch : launches)
      if (boundaryOf(launch, symbols))
        for (const Value message : launch->getOperands())
          fetched[exec::rangeOf(message).root] = exec::rangeOf(message).root;
    for (auto [position, launch] : llvm::enumerate(launches)) {
      const bool backward = gpt::originOf(launch).getPhase() == gpt::Phase::Backward;
      for (OpOperand &use : launch->getOpOperands()) {
        const exec::Range range = exec::rangeOf(use.get());
        if (!range.root.getDefiningOp<exec::AllocOp>() || isSmall(range.root))
          continue;
        if (!fetched.contains(range.root) && !backward)
          lastForward[range.root] = position;
        else if (!fetched.contains(range.root) && lastForward.contains(range.root))
          fetched[range.root] = park(range.root, stages[lastForward[range.root]], position);
        if (const Value root = fetched.lookup(range.root); root && root != range.root)
          use.set(viewLike(use.get(), root));
      }
    }
  }

  void stageOperands() {
    for (auto [position, launch] : llvm::enumerate(launches)) {
      const bool endsTask = !!boundaryOf(launch, symbols);
      if (position == stageStarts[stages[position]])
        close(position, [&](const Copy &copy) { return endsTask || !isSmall(copy.source); });
      Operation *kernel = symbols.lookup(launch.getKernelAttr().getAttr());
      for (OpOperand &use : launch->getOpOperands())
        visit(use, kernel, position);
    }
    close(launches.size(), [](const Copy &) { return true; });
  }

  void emitTransfers() {
    for (auto &[key, moves] : transfers) {
      const auto [position, fetches, toHost] = key;
      const exec::LaunchOp neighbour = launches[std::min(position, launches.size() - 1)];
      builder.setInsertionPoint(position < launches.size() ? neighbour : entry.getTerminator());
      auto transfer =
          exec::LaunchOp::create(builder, neighbour->getLoc(), Type(), transferKernel(toHost),
                                 moves.first.size(), moves.first, moves.second, nullptr, nullptr);
      gpt::setOrigin(transfer, gpt::originOf(neighbour));
    }
  }

private:
  struct Copy {
    Value source, buffer;
    Access access; ///< The access to `source`. It is a write if the copy has been modified.
    bool sourceOnHost;
  };

  /// A collective belongs to the stage that it overlaps, whichever layer it serves.
  void findStages() {
    std::optional<std::pair<int64_t, bool>> current;
    for (auto [position, launch] : llvm::enumerate(launches)) {
      const gpt::OriginAttr origin = gpt::originOf(launch);
      const bool alone = origin.getPhase() == gpt::Phase::Init ||
                         origin.getPhase() == gpt::Phase::Update || boundaryOf(launch, symbols);
      const std::pair key = layerAndDirectionOf(launch);
      const bool follows = symbols.lookup<exec::CollectiveOp>(launch.getKernelAttr().getAttr());
      if (position == 0 || alone || (!follows && current != key) ||
          boundaryOf(launches[position - 1], symbols))
        stageStarts.push_back(position);
      if (alone || !follows)
        current = alone ? std::nullopt : std::optional(key);
      stages.push_back(stageStarts.size() - 1);
    }
  }

  /// No transfer starts in an earlier task of a pipeline.
  size_t startOfStageBefore(size_t stage) const {
    const size_t start = stageStarts[stage ? stage - 1 : 0];
    return boundaryOf(launches[start], symbols) ? stageStarts[stage] : start;
  }

  Value allocateLike(Value buffer, bool host) {
    return exec::AllocOp::create(builder, buffer.getLoc(), buffer.getType(), nullptr, host,
                                 nullptr);
  }

  Value viewLike(Value buffer, Value root) {
    auto view = buffer.getDefiningOp<exec::ViewOp>();
    if (!view)
      return root;
    return exec::ViewOp::create(builder, view.getLoc(), view.getType(),
                                viewLike(view.getSource(), root), view.getOffset());
  }

  /// Records a transfer. At any one position, write-backs come before fetches.
  void move(size_t position, bool fetches, bool toHost, Value from, Value to) {
    auto &[sources, destinations] = transfers[{position, fetches, toHost}];
    sources.push_back(from);
    destinations.push_back(to);
  }

  /// Offloads an activation if worthwhile, and returns the buffer that holds it from launch
  /// `position` on.
  Value park(Value activation, size_t lastUsed, size_t position) {
    const size_t needed = stages[position];
    constexpr size_t minDistance = 3; // One stage to send it, and another to fetch it.
    const bool waitsInSlot =
        needed > lastUsed && boundaryOf(launches[stageStarts[lastUsed + 1]], symbols);
    if (needed < lastUsed + minDistance && !waitsInSlot)
      return activation;
    const Value parked = allocateLike(activation, true), fetched = allocateLike(activation, false);
    move(stageStarts[lastUsed + 1], false, true, activation, parked);
    // A stage's last kernel may begin the next layer's work. The stage itself then hides the fetch.
    const bool endsStage = position > stageStarts[needed] && position + 1 < launches.size() &&
                           stages[position + 1] != needed;
    move(endsStage ? stageStarts[needed] : startOfStageBefore(needed), true, false, parked,
         fetched);
    return fetched;
  }

  void close(size_t position, function_ref<bool(const Copy &)> test) {
    llvm::erase_if(open, [&](const Copy &copy) {
      if (!test(copy))
        return false;
      if (copy.access.writes) {
        move(position, false, copy.sourceOnHost, copy.buffer, copy.source);
        changes[copy.access.buffer].emplace_back(copy.access, position);
      }
      return true;
    });
  }

  /// Where to prefetch an operand: at the start of the previous stage, or after the last write to
  /// its source if that is later.
  size_t fetchPosition(const Access &access, size_t position) {
    size_t earliest = startOfStageBefore(stages[position]);
    for (const auto &[change, settled] : llvm::reverse(changes[access.buffer])) {
      if (settled + 1 < earliest) // `changes` is sorted by position, to within one.
        break;
      if (conflict(change, access))
        earliest = std::max(earliest, settled);
    }
    return std::min(earliest, position);
  }

  void visit(OpOperand &use, Operation *kernel, size_t position) {
    exec::LaunchOp launch = launches[position];
    const Value source = use.get();
    const Access access =
        accesses.find(source, use.getOperandNumber() >= launch.getInputs().size());
    const bool onHost = exec::isOnHost(source, symbols),
               foreign = onHost != exec::runsOnHost(kernel);
    const auto isSame = [&](const Copy &copy) {
      return foreign && exec::rangeOf(copy.source) == exec::rangeOf(source);
    };
    close(position,
          [&](const Copy &copy) { return !isSame(copy) && conflict(copy.access, access); });
    if (!foreign) {
      if (access.writes)
        changes[access.buffer].emplace_back(access, position + 1);
      return;
    }
    Copy *copy = llvm::find_if(open, isSame);
    if (copy == open.end()) {
      copy = &open.emplace_back(Copy{source, allocateLike(source, !onHost), access, onHost});
      if (!overwrites(launch, kernel, use.getOperandNumber()))
        move(fetchPosition(access, position), true, !onHost, source, copy->buffer);
    }
    copy->access.writes |= access.writes;
    use.set(copy->buffer);
  }

  StringRef transferKernel(bool toHost) {
    const StringRef name = toHost ? "to_host" : "to_device";
    if (!symbols.lookup(name)) {
      OpBuilder detached(builder.getContext());
      symbols.insert(
          exec::TransferOp::create(detached, entry.getParentOp()->getLoc(), name, toHost),
          entry.getParentOp()->getIterator());
    }
    return name;
  }

  Block &entry;
  SymbolTable &symbols;
  AccessFinder accesses;
  OpBuilder builder;
  SmallVector<exec::LaunchOp> launches;
  SmallVector<size_t> stages, stageStarts;
  SmallVector<Copy> open;
  /// For each buffer, the writes to it and the position from which each write is visible.
  DenseMap<int64_t, SmallVector<std::pair<Access, size_t>>> changes;
  std::map<std::tuple<size_t, bool, bool>, std::pair<SmallVector<Value>, SmallVector<Value>>>
      transfers;
};

struct Offload : impl::OffloadBase<Offload> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    if (!getOperation().getOps<exec::TransferOp>().empty())
      return;
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      TransferInserter mover(entry.front(), symbols);
      if (activations)
        mover.parkActivations();
      mover.stageOperands();
      mover.emitTransfers();
    }
  }
};

} // namespace
} // namespace gptc
