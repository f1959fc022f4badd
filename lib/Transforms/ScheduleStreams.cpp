// Puts each entry point's launches in the order that the plain function in Overlap.h gives.
#include "gptc/Transforms/Passes.h"

#include "gptc/Transforms/Overlap.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SCHEDULESTREAMS
#include "gptc/Transforms/Passes.h.inc"

namespace {

class TaskBuilder {
public:
  explicit TaskBuilder(const SymbolTable &symbols) : symbols(symbols) {}

  Task describe(exec::LaunchOp launch) {
    Operation *kernel = symbols.lookup(launch.getKernel());
    Task task{isa<exec::CollectiveOp>(kernel) ? Task::Collective
              : isa<exec::MatmulOp>(kernel)   ? Task::Product
                                              : Task::Other};
    if (auto collective = dyn_cast<exec::CollectiveOp>(kernel))
      task.queue = queueOf(collective.getShape().axis);
    for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
      const exec::Range range = exec::rangeOf(operand);
      const bool writes = index >= launch.getInputs().size();
      Operation *root = range.root.getDefiningOp();
      if (auto state = dyn_cast<exec::StateOp>(root)) {
        task.accesses.push_back(accessTo(state, range, writes));
        continue;
      }
      task.allocates |= !numbers.contains(root);
      task.accesses.push_back({numberOf(root), range.offset, range.offset + range.bytes, writes});
    }
    return task;
  }

private:
  int64_t numberOf(Operation *root) {
    return numbers.try_emplace(root, numbers.size()).first->second;
  }

  Access accessTo(exec::StateOp buffer, const exec::Range &range, bool writes) {
    auto state = symbols.lookup<gpt::StateOp>(buffer.getState());
    auto outer = state.getWithin() ? symbols.lookup<gpt::StateOp>(*state.getWithin()) : state;
    if (state.getByRank())
      return {numberOf(outer), 0, outer.getBytes(), writes};
    const int64_t begin = range.offset + state.getOffsetBytes();
    return {numberOf(outer), begin, begin + range.bytes, writes};
  }

  const SymbolTable &symbols;
  DenseMap<Operation *, int64_t> numbers;
};

void schedule(Block &entry, const SymbolTable &symbols, bool overlap) {
  SmallVector<exec::LaunchOp> launches(entry.getOps<exec::LaunchOp>());
  TaskBuilder describer(symbols);
  std::vector<Task> tasks;
  for (const exec::LaunchOp launch : launches)
    tasks.push_back(describer.describe(launch));
  if (!llvm::is_contained(llvm::map_range(tasks, std::mem_fn(&Task::kind)), Task::Collective))
    return;

  // Launches move to the end, so every buffer is defined before all of them.
  OpBuilder builder(entry.getTerminator());
  for (const ScheduleStep step : scheduleTasks(tasks, overlap)) {
    exec::LaunchOp &launch = launches[step.task];
    if (step.finishes) {
      exec::DoneOp::create(builder, launch.getLoc(), launch.getStarted());
    } else if (tasks[step.task].kind == Task::Collective) {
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

struct ScheduleStreams : impl::ScheduleStreamsBase<ScheduleStreams> {
  using Base::Base;

  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (entry.getOps<exec::DoneOp>().empty())
        schedule(entry.front(), symbols, overlap);
  }
};

} // namespace
} // namespace gptc
