// Plans a GEMM for each alignment of its operands, and offers cuBLASLt's algorithms to the start-up
// trial. The heuristic's first choice is the fallback.
#include "runtime/cuda/Matmul.h"

#include "runtime/cuda/MatmulProblem.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <list>
#include <set>

namespace gptc::cuda {
namespace {

class Matmul final : public ChoosingKernel {
public:
  Matmul(CudaDevice &device, const MatmulShape &shape, KernelEntry<AddBiasArguments> addBias)
      : device(device), shape(shape), addBias(addBias) {}

  std::optional<Trial> trialFor(const Call &call) override {
    prepare(call);
    const Plan &plan = *planFor(call);
    Trial trial;
    trial.problem = plan.problem.identity();
    for (int i = 0; i < std::ssize(plan.algorithms); ++i)
      trial.candidates.emplace_back(
          [this, &plan, i] { return std::make_unique<OneAlgorithm>(*this, plan, i); });
    trial.voted = true;
    // Tensor cores truncate as they accumulate, so over a long k two summation orders differ by far
    // more than fp32 rounding. The tolerance still catches a dropped term: omitting one in 65,536
    // gives a relative error of 2^-8.
    // FP8's keep only about 14 bits.
    const double ofSums = isFloat8(shape.input)                            ? 0x1p-6
                          : shape.input == ElementType::F32 && !shape.tf32 ? 0x1p-13
                                                                           : 0x1p-9;
    trial.tolerance = std::max(ofSums, 4 * roundingError(shape.output));
    const TrialMatrix result{call.outputs[0], shape.m,      shape.n,
                             shape.strideC,   shape.output, shape.accumulate ? 1 : NAN};
    setOperands(trial, device, matmulInputsOf(shape, call), {result}, call,
                cudaWorkspaceBytes(shape));
    return trial;
  }

  void prepare(const Call &call) override {
    if (planFor(call) || addPlan(call, shape.addsRow()))
      return;
    if (!shape.addsRow() || !addPlan(call, false))
      throw RunError(strFormat("cuBLASLt has no {} algorithm for a product of {} x {} by {} x {}",
                               nameOf(shape.input), shape.m, shape.k, shape.k, shape.n));
    device.load(addBias.address);
  }

  void run(const Call &call) override {
    const Plan *plan = planFor(call);
    assert(plan && "every launch is prepared");
    run(*plan, plan->verdict.choice, call);
  }

  std::string describe() const override {
    std::set<std::string> remarks;
    for (const Plan &plan : plans) {
      const MatmulAlignments &alignments = plan.problem.alignments;
      if (plan.verdict.basis != Verdict::Basis::Preference)
        remarks.insert(plan.verdict.basis == Verdict::Basis::Saved ? "algorithm as saved"
                                                                   : "algorithm chosen by timing");
      if (shape.addsRow() && !plan.problem.fusesBias)
        remarks.insert("bias in a second kernel because no algorithm fuses it");
      if (std::min({alignments.a, alignments.b, alignments.c}) < 16)
        remarks.insert("slow because rows are not multiples of 16 bytes");
      for (const auto &[number, fault] : plan.verdict.faults)
        remarks.insert(strFormat("not algorithm {}: {}", number, fault));
    }
    std::string text = strFormat("{}, {}", blasVersion(),
                                 isFloat8(shape.input)             ? "fp8"
                                 : shape.tf32                      ? "TF32"
                                 : shape.input == ElementType::F32 ? "fp32 without TF32"
                                                                   : nameOf(shape.input));
    for (const std::string &remark : remarks)
      text += ", " + remark;
    return text;
  }

private:
  struct Plan {
    MatmulProblem problem;
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    Verdict verdict;
  };

  /// A candidate in the start-up trial.
  class OneAlgorithm final : public Kernel {
  public:
    OneAlgorithm(const Matmul &matmul, const Plan &plan, int algorithm)
        : matmul(matmul), plan(plan), algorithm(algorithm) {}

    void run(const Call &call) override { matmul.run(plan, algorithm, call); }
    std::string describe() const override { return matmul.describe(); }

  private:
    const Matmul &matmul;
    const Plan &plan;
    int algorithm;
  };

  const Plan *planFor(const Call &call) const {
    const auto found = std::ranges::find(plans, MatmulAlignments::of(shape, call),
                                         [](const Plan &plan) { return plan.problem.alignments; });
    return found == plans.end() ? nullptr : &*found;
  }

  bool addPlan(const Call &call, bool fuseBias) {
    MatmulProblem problem(device, shape, call, fuseBias);
    std::vector<cublasLtMatmulAlgo_t> algorithms = problem.algorithms();
    if (algorithms.empty())
      return false;
    const Verdict *verdict = device.trials ? device.trials->find(problem.identity()) : nullptr;
    const bool decided = verdict && verdict->choice < std::ssize(algorithms);
    plans.push_back({std::move(problem), std::move(algorithms), decided ? *verdict : Verdict()});
    return true;
  }

  void run(const Plan &plan, int algorithm, const Call &call) const {
    plan.problem.run(plan.algorithms[algorithm], call);
    if (shape.addsRow() && !plan.problem.fusesBias)
      device.launch(addBias, {shape.m, AddBiasArguments::threads},
                    {call.outputs[0], shape.n, shape.strideC, call.inputs[2]});
  }

  CudaDevice &device;
  MatmulShape shape;
  KernelEntry<AddBiasArguments> addBias;
  std::list<Plan> plans; ///< A list keeps addresses stable, and a `Trial` refers to its plan.
};

} // namespace

std::vector<TrialMatrix> matmulInputsOf(const MatmulShape &shape, const Call &call) {
  const auto input = [&](int number, int64_t rows, int64_t columns, bool transposed,
                         int64_t stride) {
    return TrialMatrix{const_cast<void *>(call.inputs[number]),
                       transposed ? columns : rows,
                       transposed ? rows : columns,
                       stride,
                       number == 0   ? shape.input
                       : number == 1 ? shape.inputB()
                                     : shape.output,
                       1};
  };
  std::vector inputs{input(0, shape.m, shape.k, shape.transposeA, shape.strideA),
                     input(1, shape.k, shape.n, shape.transposeB, shape.strideB)};
  if (shape.bias)
    inputs.push_back(input(2, shape.addsRow() ? 1 : shape.m, shape.n, false, shape.strideBias));
  for (int scale = 0; scale < 2 && isFloat8(shape.input); ++scale)
    inputs.push_back(
        {const_cast<void *>(call.inputs[inputs.size()]), 1, 1, 1, ElementType::F32, 1});
  return inputs;
}

std::unique_ptr<ChoosingKernel> createMatmul(Device &device, const MatmulShape &shape,
                                             KernelEntry<AddBiasArguments> addBias) {
  return std::make_unique<Matmul>(CudaDevice::from(device), shape, addBias);
}

} // namespace gptc::cuda
