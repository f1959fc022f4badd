// Puts each entry point's launches in the order that `scheduleTasks` (Analysis/Overlap.h) gives.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Accesses.h"
#include "gptc/Analysis/Stages.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SCHEDULESTREAMS
#include "gptc/Transforms/Passes.h.inc"

namespace {

Task describe(exec::LaunchOp launch, const SymbolTable &symbols, AccessFinder &accesses) {
  Operation *kernel = symbols.lookup(launch.getKernel());
  const std::optional<int> queue = exec::queueOf(kernel);
  Task task{isa<exec::CollectiveOp>(kernel) ? Task::Collective
            : queue                         ? Task::Offload
            : exec::isGemm(kernel)          ? Task::Product
                                            : Task::Other};
  task.queue = queue.value_or(0);
  for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
    task.allocates |= accesses.isNewScratch(operand);
    task.accesses.push_back(accesses.find(operand, index >= launch.getInputs().size()));
  }
  return task;
}

/// Moves the launches to the end of `entry`, so that every buffer is defined before all of them.
void schedule(Block &entry, MutableArrayRef<exec::LaunchOp> launches, const SymbolTable &symbols,
              AccessFinder &accesses, bool overlap) {
  std::vector<Task> tasks;
  for (const exec::LaunchOp launch : launches)
    tasks.push_back(describe(launch, symbols, accesses));
  OpBuilder builder(entry.getTerminator());
  for (const ScheduleStep step : scheduleTasks(tasks, overlap)) {
    exec::LaunchOp &launch = launches[step.task];
    if (step.finishes) {
      exec::DoneOp::create(builder, launch.getLoc(), launch.getStarted());
    } else if (tasks[step.task].isAsync()) {
      const auto start = exec::LaunchOp::create(builder, launch.getLoc(),
                                                TypeRange(builder.getType<exec::StartedType>()),
                                                launch.getOperands(), launch.getProperties(),
                                                llvm::to_vector(launch->getDiscardableAttrs()));
      std::exchange(launch, start).erase();
    } else {
      launch->moveBefore(entry.getTerminator());
    }
  }
}

/// Nothing moves across a boundary of a pipeline, or is still under way there.
void scheduleEntry(Block &entry, const SymbolTable &symbols, bool overlap) {
  SmallVector<exec::LaunchOp> launches(entry.getOps<exec::LaunchOp>());
  if (llvm::none_of(launches, [&](exec::LaunchOp launch) {
        return exec::queueOf(symbols.lookup(launch.getKernel()));
      }))
    return;
  AccessFinder accesses(symbols);
  for (MutableArrayRef<exec::LaunchOp> rest = launches; !rest.empty();) {
    const auto *end =
        llvm::find_if(rest, [&](exec::LaunchOp launch) { return boundaryOf(launch, symbols); });
    const size_t count = end - rest.begin();
    schedule(entry, rest.take_front(count), symbols, accesses, overlap);
    if (count < rest.size())
      rest[count]->moveBefore(entry.getTerminator());
    rest = rest.drop_front(std::min(count + 1, rest.size()));
  }
}

struct ScheduleStreams : impl::ScheduleStreamsBase<ScheduleStreams> {
  using Base::Base;

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (entry.getOps<exec::DoneOp>().empty())
        scheduleEntry(entry.front(), symbols, overlap);
  }
};

} // namespace
} // namespace gptc
