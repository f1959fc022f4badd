// The library must pass a rule, agree with the generated kernel on a small input, fit the planned
// workspace, and run once on the real operands. Whatever goes wrong before that is only a reason in
// the banner.
#include "runtime/cuda/LibraryAttention.h"

#include "runtime/cuda/AttentionOperands.h"
#include "runtime/cuda/AttentionTrial.h"
#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <array>
#include <map>

namespace gptc::cuda {
namespace {

class PreferLibrary final : public Kernel {
public:
  PreferLibrary(CudaDevice &device, const AttentionShape &shape,
                MakeGeneratedAttention makeGenerated, MakeLibraryAttention makeLibrary)
      : device(device), shape(shape), operands(shape), makeGenerated(makeGenerated),
        makeLibrary(makeLibrary), generated(makeGenerated(device, shape)),
        obstacle(shape.dropout > 0 ? "it cannot draw gptc's dropout masks"
                 : !shape.cudnn    ? "'cuda.cudnn' is off, or the plan was for an older GPU"
                 : !makeLibrary    ? "this program was built without it"
                                   : "") {}

  void prepare(const Call &call) override {
    if (!obstacle.empty() || plans.contains(call.rows))
      return;
    try {
      if (plans.empty())
        requireSameAttention(device, shape, makeGenerated, makeLibrary);
      plans[call.rows] = planWithin(call.rows);
      run(call);
      device.finish();
    } catch (const std::exception &error) {
      obstacle = error.what();
      plans.clear();
      if (cudaStreamSynchronize(device.stream()) != cudaSuccess)
        throw RunError(concat("the GPU stopped while cuDNN was being tried: ", obstacle,
                              "; set 'cuda.cudnn' to false"));
    }
  }

  void run(const Call &call) override {
    if (plans.empty())
      return generated->run(call);
    const Plan &plan = plans.at(call.rows);
    std::array<void *, 9> pointers{};
    for (int64_t done = 0; done < call.rows; done += plan.rows) {
      for (size_t i = 0; i < operands.all.size(); ++i) {
        const void *start =
            i < operands.inputs ? call.inputs[i] : call.outputs[i - operands.inputs];
        pointers[i] = static_cast<char *>(const_cast<void *>(start)) + operands.all[i].bytes(done);
      }
      const int64_t rows = std::min(plan.rows, call.rows - done);
      (rows == plan.rows ? plan.kernel : plan.remainder)
          ->run(
              {rows, pointers.data(), pointers.data() + operands.inputs, call.workspace, nullptr});
    }
  }

  std::string describe() const override {
    if (plans.empty())
      return concat(generated->describe(), "; not cuDNN: ", obstacle);
    const auto &[rows, plan] = *plans.rbegin();
    return concat(
        plan.kernel->describe(), ", checked against the generated kernel",
        plan.rows < rows
            ? concat(", ", formatCount(plan.rows / shape.sequence, "sequence"), " at a time")
            : "");
  }

private:
  struct Plan {
    std::unique_ptr<LibraryKernel> kernel;
    int64_t rows = 0;                         ///< In one call of it.
    std::unique_ptr<LibraryKernel> remainder; ///< For a last call with fewer.
  };

  /// The most sequences at a time that fit the launch's workspace.
  Plan planWithin(int64_t rows) const {
    const int64_t all = rows / shape.sequence, cap = cudaWorkspaceBytes(shape, rows);
    for (int64_t sequences = all;;) {
      std::unique_ptr<LibraryKernel> kernel = makeLibrary(device, shape, sequences);
      std::unique_ptr<LibraryKernel> remainder =
          all % sequences ? makeLibrary(device, shape, all % sequences) : nullptr;
      const int64_t needed =
          std::max(kernel->workspaceBytes(), remainder ? remainder->workspaceBytes() : 0);
      if (needed <= cap)
        return {std::move(kernel), sequences * shape.sequence, std::move(remainder)};
      if (sequences == 1)
        throw RunError(concat("it needs ", formatBytes(needed), " of workspace, and the plan has ",
                              formatBytes(cap)));
      // As many calls as must be, of nearly equal sizes.
      sequences = ceilDiv(all, ceilDiv(all, std::max<int64_t>(1, sequences * cap / needed)));
    }
  }

  CudaDevice &device;
  AttentionShape shape;
  AttentionOperands operands;
  MakeGeneratedAttention makeGenerated;
  MakeLibraryAttention makeLibrary;
  std::unique_ptr<Kernel> generated;
  std::string obstacle;
  std::map<int64_t, Plan> plans; ///< By a launch's rows.
};

} // namespace

std::unique_ptr<Kernel> preferLibrary(Device &device, const AttentionShape &shape,
                                      MakeGeneratedAttention generated,
                                      MakeLibraryAttention library) {
  // Before Hopper, cuDNN has the same instructions to work with as the generated kernels.
  if (CudaDevice::from(device).sm() < cudnnOldestSm)
    return generated(device, shape);
  return std::make_unique<PreferLibrary>(CudaDevice::from(device), shape, generated, library);
}

} // namespace gptc::cuda
