// Gives a kernel's output the buffer of an input that nothing needs afterwards. That saves memory,
// and writes to lines that are already in cache.
#include "gptc/Transforms/Passes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_REUSEINPLACE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Whether each element of `input` has been read for the last time when the same element of
/// `output` is stored.
bool canOverwrite(Value input, Value output) {
  exec::StoreOp store;
  for (Operation *user : output.getUsers())
    if (isa<exec::StoreOp>(user) && std::exchange(store, cast<exec::StoreOp>(user)))
      return false;
  auto sweep = store ? dyn_cast<exec::SweepOp>(store->getParentOp()) : nullptr;
  return sweep && llvm::all_of(input.getUsers(), [&](Operation *user) {
           auto load = dyn_cast<exec::LoadOp>(user);
           if (!load || load.getMap() != store.getMap() || !isa<exec::SweepOp>(load->getParentOp()))
             return false;
           return load->getParentOp() == sweep ? load->isBeforeInBlock(store)
                                               : load->getParentOp()->isBeforeInBlock(sweep);
         });
}

void reuse(Block &entry, const SymbolTable &symbols) {
  auto lifetimes = exec::scratchLifetimes(entry);
  SmallVector<Operation *> replaced;
  for (auto [time, launch] : llvm::enumerate(entry.getOps<exec::LaunchOp>())) {
    auto kernel = symbols.lookup<exec::KernelOp>(launch.getKernel());
    if (!kernel)
      continue;
    const auto now = static_cast<int64_t>(time);
    const OperandRange operands = launch.getOperands();
    const auto isLoneScratch = [&](Value buffer) {
      return buffer.getDefiningOp<exec::AllocOp>() && llvm::count_if(operands, [&](Value other) {
                                                        return exec::rangeOf(other).root == buffer;
                                                      }) == 1;
    };
    const size_t inputs = launch.getInputs().size();
    for (auto [out, output] : llvm::enumerate(launch.getOutputs())) {
      if (!isLoneScratch(output) || lifetimes[output].first != now)
        continue;
      for (auto [in, input] : llvm::enumerate(launch.getInputs())) {
        if (input.getType() != output.getType() || !isLoneScratch(input) ||
            lifetimes[input].last != now ||
            !canOverwrite(kernel.getBody()->getArgument(in),
                          kernel.getBody()->getArgument(inputs + out)))
          continue;
        lifetimes[input].last = lifetimes[output].last;
        replaced.push_back(output.getDefiningOp());
        output.replaceAllUsesWith(input);
        break;
      }
    }
  }
  for (Operation *alloc : replaced)
    alloc->erase();
}

struct ReuseInPlace : impl::ReuseInPlaceBase<ReuseInPlace> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    for (auto entry : getOperation().getOps<func::FuncOp>())
      for (Block &block : entry.getBody())
        reuse(block, symbols);
  }
};

} // namespace
} // namespace gptc
