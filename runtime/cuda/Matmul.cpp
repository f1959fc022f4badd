// Plans and runs products on cuBLASLt. That library is column-major, and a row-major matrix is its
// own transpose there, so C = A·B is asked for as Cᵀ = Bᵀ·Aᵀ: B is its left operand, A its right.
#include "runtime/cuda/Matmul.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"

#include <algorithm>
#include <cassert>
#include <optional>
#include <vector>

namespace gptc::cuda {
namespace {

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

/// The layout of a row-major matrix that is [rows, columns] after any transposition.
Layout layoutOf(int64_t rows, int64_t columns, bool transposed, int64_t stride) {
  return createOwned<Layout>("describe a matrix", cublasLtMatrixLayoutCreate, CUDA_R_32F,
                             transposed ? rows : columns, transposed ? columns : rows, stride);
}

template <typename Value>
void set(const Operation &operation, cublasLtMatmulDescAttributes_t attribute, Value value) {
  check(cublasLtMatmulDescSetAttribute(operation.get(), attribute,
                                       static_cast<const void *>(&value), sizeof(Value)),
        "describe a matrix product");
}

template <typename Value>
void set(const Preference &preference, cublasLtMatmulPreferenceAttributes_t attribute,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(Value)),
        "constrain a matrix product");
}

/// The largest power of two, up to `bufferAlignment`, that divides the start of every row.
uint32_t alignmentOf(const void *matrix, int64_t stride) {
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(matrix) | (stride * sizeof(float)) | bufferAlignment;
  return bits & -bits;
}

/// An algorithm is valid only for operands as well aligned as those it was chosen for, and the
/// launches that share a kernel may take views at different offsets.
struct Alignments {
  uint32_t a, b, c, bias;

  bool operator==(const Alignments &) const = default;
};

struct Plan {
  Alignments alignments;
  Operation operation;
  cublasLtMatmulAlgo_t algorithm;
  bool fusedBias;
};

class Matmul final : public Kernel {
public:
  Matmul(CudaDevice &device, const MatmulShape &shape, KernelEntry<AddBiasArguments> addBias)
      : device(device), shape(shape), addBias(addBias), workspaceBytes(cudaWorkspaceBytes(shape)),
        layoutA(layoutOf(shape.m, shape.k, shape.transposeA, shape.strideA)),
        layoutB(layoutOf(shape.k, shape.n, shape.transposeB, shape.strideB)),
        layoutC(layoutOf(shape.m, shape.n, false, shape.strideC)) {}

  void prepare(const Call &call) override {
    if (planFor(call))
      return;
    std::optional<Plan> plan = choose(call, shape.bias);
    if (!plan && shape.bias) {
      plan = choose(call, false);
      device.load(addBias.address);
      someBiasUnfused = true;
    }
    if (!plan)
      throw RunError("cuBLASLt has no fp32 algorithm for a product of " + std::to_string(shape.m) +
                     " x " + std::to_string(shape.k) + " by " + std::to_string(shape.k) + " x " +
                     std::to_string(shape.n));
    plans.push_back(std::move(*plan));
  }

  void run(const Call &call) override {
    const Plan *plan = planFor(call);
    assert(plan && "every launch is prepared");
    if (plan->fusedBias)
      set(plan->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, biasOf(call));
    const float alpha = 1, beta = shape.accumulate ? 1 : 0;
    auto *c = static_cast<float *>(call.outputs[0]);
    check(cublasLtMatmul(device.blas(), plan->operation.get(), &alpha, call.inputs[1],
                         layoutB.get(), call.inputs[0], layoutA.get(), &beta, c, layoutC.get(), c,
                         layoutC.get(), &plan->algorithm, call.workspace, workspaceBytes,
                         device.stream()),
          "multiply matrices");
    if (shape.bias && !plan->fusedBias)
      device.launch(addBias, {shape.m, AddBiasArguments::threads},
                    {c, shape.n, shape.strideC, biasOf(call)});
  }

  std::string describe() const override {
    const size_t version = cublasLtGetVersion();
    return "cuBLASLt " + std::to_string(version / 10000) + "." +
           std::to_string(version / 100 % 100) + ", fp32 without TF32" +
           (someBiasUnfused ? ", bias in a second kernel because no algorithm fuses it" : "");
  }

private:
  const float *biasOf(const Call &call) const {
    return shape.bias ? static_cast<const float *>(call.inputs[2]) : nullptr;
  }

  Alignments alignmentsOf(const Call &call) const {
    return {alignmentOf(call.inputs[0], shape.strideA), alignmentOf(call.inputs[1], shape.strideB),
            alignmentOf(call.outputs[0], shape.strideC), alignmentOf(biasOf(call), 0)};
  }

  const Plan *planFor(const Call &call) const {
    const auto found = std::ranges::find(plans, alignmentsOf(call), &Plan::alignments);
    return found == plans.end() ? nullptr : &*found;
  }

  Operation operationFor(const Call &call, bool fuseBias) const {
    auto operation = createOwned<Operation>("describe a matrix product", cublasLtMatmulDescCreate,
                                            CUBLAS_COMPUTE_32F, CUDA_R_32F);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                 shape.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB,
                 shape.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (fuseBias) {
      set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // The heuristic looks at this pointer's alignment.
      set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, biasOf(call));
    }
    return operation;
  }

  Preference preferenceFor(const Alignments &alignments) const {
    auto preference =
        createOwned<Preference>("constrain a matrix product", cublasLtMatmulPreferenceCreate);
    set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspaceBytes);
    // A split of k then adds its slices in fp32 and in a fixed order.
    set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments.b);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments.a);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments.c);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments.c);
    return preference;
  }

  /// Takes the heuristic's first choice. Timing the candidates would make runs differ in bits.
  std::optional<Plan> choose(const Call &call, bool fuseBias) const {
    const Alignments alignments = alignmentsOf(call);
    Operation operation = operationFor(call, fuseBias);
    cublasLtMatmulHeuristicResult_t result{};
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        device.blas(), operation.get(), layoutB.get(), layoutA.get(), layoutC.get(), layoutC.get(),
        preferenceFor(alignments).get(), 1, &result, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
      return std::nullopt;
    check(status, "plan a matrix product");
    if (count == 0 || result.state != CUBLAS_STATUS_SUCCESS)
      return std::nullopt;
    return Plan{alignments, std::move(operation), result.algo, fuseBias};
  }

  CudaDevice &device;
  MatmulShape shape;
  KernelEntry<AddBiasArguments> addBias;
  int64_t workspaceBytes;
  Layout layoutA, layoutB, layoutC;
  std::vector<Plan> plans;
  bool someBiasUnfused = false;
};

} // namespace

std::unique_ptr<Kernel> createMatmul(Device &device, const MatmulShape &shape,
                                     KernelEntry<AddBiasArguments> addBias) {
  return std::make_unique<Matmul>(CudaDevice::from(device), shape, addBias);
}

} // namespace gptc::cuda
