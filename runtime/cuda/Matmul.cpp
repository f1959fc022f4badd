// Chooses an algorithm for each alignment of a product's operands, and runs it.
#include "runtime/cuda/Matmul.h"

#include "runtime/cuda/MatmulProblem.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Tuning.h"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace gptc::cuda {
namespace {

constexpr int timedCandidates = 8;

class Matmul final : public Kernel {
public:
  Matmul(CudaDevice &device, const MatmulShape &shape, KernelEntry<AddBiasArguments> addBias)
      : device(device), shape(shape), addBias(addBias) {}

  void prepare(const Call &call) override {
    if (planFor(call) || choose(call, shape.addsRow()))
      return;
    if (!shape.addsRow() || !choose(call, false))
      throw RunError(concat("cuBLASLt has no ", nameOf(shape.input), " algorithm for a product of ",
                            shape.m, " x ", shape.k, " by ", shape.k, " x ", shape.n));
    device.load(addBias.address);
  }

  void run(const Call &call) override {
    const Plan *plan = planFor(call);
    assert(plan && "every launch is prepared");
    plan->problem.run(plan->algorithm, call);
    if (shape.addsRow() && !plan->problem.fusesBias)
      device.launch(addBias, {shape.m, AddBiasArguments::threads},
                    {call.outputs[0], shape.n, shape.strideC, call.inputs[2]});
  }

  std::string describe() const override {
    bool unfused = false, unaligned = false;
    for (const Plan &plan : plans) {
      const MatmulAlignments &alignments = plan.problem.alignments;
      unfused |= shape.addsRow() && !plan.problem.fusesBias;
      unaligned |= std::min({alignments.a, alignments.b, alignments.c}) < 16;
    }
    return concat(blasVersion(), ", ",
                  shape.tf32                        ? "TF32"
                  : shape.input == ElementType::F32 ? "fp32 without TF32"
                                                    : nameOf(shape.input),
                  timing, unaligned ? ", slow because rows are not multiples of 16 bytes" : "",
                  unfused ? ", bias in a second kernel because no algorithm fuses it" : "");
  }

private:
  struct Plan {
    MatmulProblem problem;
    cublasLtMatmulAlgo_t algorithm;
  };

  const Plan *planFor(const Call &call) const {
    const auto found = std::ranges::find(plans, MatmulAlignments::of(shape, call),
                                         [](const Plan &plan) { return plan.problem.alignments; });
    return found == plans.end() ? nullptr : &*found;
  }

  /// Unless tuning is asked for, takes the heuristic's first choice, which is always the same.
  bool choose(const Call &call, bool fuseBias) {
    MatmulProblem problem(device, shape, call, fuseBias);
    const auto algorithms = problem.algorithms(device.tuning ? timedCandidates : 1);
    if (algorithms.empty())
      return false;
    int64_t chosen = 0;
    if (device.tuning) {
      const auto [saved, isNew] = device.tuning->choices.try_emplace(problem.identity());
      const bool usable = !isNew && saved->second < std::ssize(algorithms);
      if (!usable)
        saved->second = fastest(problem, algorithms, call);
      timing = usable ? ", algorithm as saved" : ", algorithm chosen by timing";
      chosen = saved->second;
    }
    plans.push_back({std::move(problem), algorithms[chosen]});
    return true;
  }

  /// Candidates take turns, so that a GPU whose clock is still rising favours none of them.
  int64_t fastest(const MatmulProblem &problem, std::span<const cublasLtMatmulAlgo_t> algorithms,
                  const Call &call) {
    constexpr int rounds = 3, repeats = 3;
    const std::unique_ptr<Timeline> timeline = device.makeTimeline(2);
    std::vector<double> best(algorithms.size(), INFINITY);
    for (int round = 0; round < rounds; ++round) {
      for (size_t i = 0; i < algorithms.size(); ++i) {
        timeline->mark(0);
        for (int repeat = 0; repeat < repeats; ++repeat)
          problem.run(algorithms[i], call);
        timeline->mark(1);
        best[i] = std::min(best[i], timeline->seconds(1));
      }
    }
    return std::ranges::min_element(best) - best.begin();
  }

  CudaDevice &device;
  MatmulShape shape;
  KernelEntry<AddBiasArguments> addBias;
  std::vector<Plan> plans;
  const char *timing = "";
};

} // namespace

std::unique_ptr<Kernel> createMatmul(Device &device, const MatmulShape &shape,
                                     KernelEntry<AddBiasArguments> addBias) {
  return std::make_unique<Matmul>(CudaDevice::from(device), shape, addBias);
}

} // namespace gptc::cuda
