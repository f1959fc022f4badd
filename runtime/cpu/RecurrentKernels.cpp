#include "runtime/cpu/RecurrentKernels.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

class CausalConvKernel final : public Kernel {
public:
  CausalConvKernel(Threads &threads, const CausalConvShape &shape, CausalConvFunctions functions)
      : threads(threads), shape(shape), functions(functions) {}

  void run(const Call &call) override {
    const CausalConvOperands operands(shape, call);
    const int64_t step =
        shape.weightGradient ? CausalConvShape::partRows : ceilDiv(elementsPerTask, shape.channels);
    functions.begin(operands);
    threads.forEach(ceilDiv(call.rows, step), [&](int64_t task, int) {
      functions.rows(operands, task * step, std::min(call.rows, (task + 1) * step));
    });
    functions.finish(operands);
  }

  std::string describe() const override { return "rows shared among threads"; }

private:
  Threads &threads;
  CausalConvShape shape;
  CausalConvFunctions functions;
};

class GatedDeltaRuleKernel final : public Kernel {
public:
  GatedDeltaRuleKernel(Threads &threads, const GatedDeltaRuleShape &shape, DeltaTask task)
      : threads(threads), shape(shape), task(task) {}

  void run(const Call &call) override {
    const GatedDeltaRuleOperands operands(shape, call);
    threads.forEach(call.rows / shape.sequence * shape.keyHeads, [&](int64_t index, int thread) {
      task(operands, index / shape.keyHeads, index % shape.keyHeads,
           advance(call.workspace, thread * deltaScratchBytes(shape)));
    });
  }

  std::string describe() const override { return "chunks in cache, a task for each key head"; }

private:
  Threads &threads;
  GatedDeltaRuleShape shape;
  DeltaTask task;
};

} // namespace

std::unique_ptr<Kernel> makeCausalConv(Device &device, const CausalConvShape &shape,
                                       CausalConvFunctions functions) {
  return std::make_unique<CausalConvKernel>(threadsOf(device), shape, functions);
}

std::unique_ptr<Kernel> makeGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape,
                                           DeltaTask task) {
  return std::make_unique<GatedDeltaRuleKernel>(threadsOf(device), shape, task);
}

} // namespace gptc::cpu
