// cuBLASLt is column-major, so it sees a row-major matrix as its transpose. C = A·B is therefore
// computed as Cᵀ = Bᵀ·Aᵀ, with B as cuBLASLt's left operand and A as its right.
#include "runtime/cuda/MatmulProblem.h"

#include "support/base/Format.h"

namespace gptc::cuda {
namespace {

/// The layout of a row-major matrix that is [rows, columns] after any transposition.
auto layoutOf(ElementType type, int64_t rows, int64_t columns, bool transposed, int64_t stride) {
  const cudaDataType stored = type == ElementType::BF16   ? CUDA_R_16BF
                              : type == ElementType::F16  ? CUDA_R_16F
                              : type == ElementType::E4M3 ? CUDA_R_8F_E4M3
                              : type == ElementType::E5M2 ? CUDA_R_8F_E5M2
                                                          : CUDA_R_32F;
  return createOwned<Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>>(
      "describe a matrix", cublasLtMatrixLayoutCreate, stored, transposed ? rows : columns,
      transposed ? columns : rows, stride);
}

template <typename Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, Value value) {
  check(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void *>(&value),
                                       sizeof(Value)),
        "describe a matrix product");
}

template <typename Value>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(Value)),
        "constrain a matrix product");
}

uint32_t alignmentOf(const void *matrix, int64_t stride, ElementType type) {
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(matrix) | stride * elementBytes(type) | bufferAlignment;
  return bits & -bits;
}

bool splitsK(const cublasLtMatmulAlgo_t &algorithm) {
  int32_t slices = 1;
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &slices,
                                             sizeof slices, &written),
        "inspect an algorithm");
  return slices != 0 && slices != 1;
}

} // namespace

MatmulAlignments MatmulAlignments::of(const MatmulShape &shape, const Call &call) {
  return {alignmentOf(call.inputs[0], shape.strideA, shape.input),
          alignmentOf(call.inputs[1], shape.strideB, shape.input),
          alignmentOf(call.outputs[0], shape.strideC, shape.output),
          alignmentOf(shape.bias ? call.inputs[2] : nullptr, shape.strideBias, shape.output)};
}

MatmulProblem::MatmulProblem(CudaDevice &device, const MatmulShape &shape, const Call &call,
                             bool fuseBias, Gelu gelu)
    : alignments(MatmulAlignments::of(shape, call)), fusesBias(fuseBias), device(device),
      shape(shape), gelu(gelu),
      layoutA(layoutOf(shape.input, shape.m, shape.k, shape.transposeA, shape.strideA)),
      layoutB(layoutOf(shape.inputB(), shape.k, shape.n, shape.transposeB, shape.strideB)),
      layoutC(layoutOf(shape.output, shape.m, shape.n, false, shape.strideC)),
      layoutAddend(layoutOf(shape.output, shape.m, shape.n, false,
                            shape.strideBias ? shape.strideBias : shape.strideC)),
      operation(createOwned<decltype(operation)>(
          "describe a matrix product", cublasLtMatmulDescCreate,
          shape.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F)) {
  set<int32_t>(operation.get(), CUBLASLT_MATMUL_DESC_TRANSA,
               shape.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(operation.get(), CUBLASLT_MATMUL_DESC_TRANSB,
               shape.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N);
  // These constants are sets of bits.
  const uint32_t activation = gelu == Gelu::AndInput ? CUBLASLT_EPILOGUE_GELU_AUX
                              : gelu == Gelu::Alone  ? CUBLASLT_EPILOGUE_GELU
                                                     : 0;
  if (const uint32_t epilogue = activation | (fuseBias ? CUBLASLT_EPILOGUE_BIAS : 0))
    set(operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (gelu == Gelu::AndInput)
    set(operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, shape.strideC);
  // The forward pass tolerates the tensor cores' narrower sums. Gradients, with a long k, do not.
  if (shape.input == ElementType::E4M3)
    set<int8_t>(operation.get(), CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  setPointers(call); // The heuristic looks at their alignment.
}

void MatmulProblem::setPointers(const Call &call) const {
  if (fusesBias)
    set(operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.inputs[2]);
  if (gelu == Gelu::AndInput)
    set(operation.get(), CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, call.outputs[1]);
  if (isFloat8(shape.input)) {
    const void *const *scales = call.inputs + 2 + shape.bias;
    set(operation.get(), CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales[1]);
    set(operation.get(), CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales[0]);
  }
}

std::vector<cublasLtMatmulAlgo_t> MatmulProblem::algorithms() const {
  constexpr int most = 8;
  // When cuBLASLt 12.8 to 13.2 splits k on Hopper or Blackwell, it can drop the last k mod 64
  // terms, or presumably k mod 128 in FP8.
  const bool maySplit = shape.k % (isFloat8(shape.input) ? 128 : 64) == 0;
  const auto owner =
      createOwned<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
          "constrain a matrix product", cublasLtMatmulPreferenceCreate);
  cublasLtMatmulPreference_t preference = owner.get();
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, cudaWorkspaceBytes(shape));
  // With this mask, split-K algorithms reduce their partial sums in fp32 and in a fixed order.
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                maySplit ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_NONE);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments.b);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments.a);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      shape.strideBias ? alignments.bias : alignments.c);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments.c);

  std::vector<cublasLtMatmulHeuristicResult_t> results(most);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      device.blas(), operation.get(), layoutB.get(), layoutA.get(), layoutAddend.get(),
      layoutC.get(), preference, most, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED)
    return {};
  check(status, "plan a matrix product");
  std::vector<cublasLtMatmulAlgo_t> usable;
  for (int i = 0; i < count; ++i)
    if (results[i].state == CUBLAS_STATUS_SUCCESS && (maySplit || !splitsK(results[i].algo)))
      usable.push_back(results[i].algo);
  return usable;
}

void MatmulProblem::run(const cublasLtMatmulAlgo_t &algorithm, const Call &call) const {
  setPointers(call);
  const float alpha = 1, beta = shape.accumulate || shape.strideBias ? 1 : 0;
  void *c = call.outputs[0];
  check(cublasLtMatmul(device.blas(), operation.get(), &alpha, call.inputs[1], layoutB.get(),
                       call.inputs[0], layoutA.get(), &beta, shape.strideBias ? call.inputs[2] : c,
                       layoutAddend.get(), c, layoutC.get(), &algorithm, call.workspace,
                       cudaWorkspaceBytes(shape), device.stream()),
        "multiply matrices");
}

std::string MatmulProblem::identity() const {
  return strFormat("{}, {}: {}x{}x{} {}{} {} to {}{}{}{}, strides {}, alignments {}, workspace {}",
                   device.properties().name, blasVersion(), shape.m, shape.n, shape.k,
                   shape.transposeA ? "T" : "N", shape.transposeB ? "T" : "N",
                   shape.tf32 ? "tf32" : nameOf(shape.input), nameOf(shape.output),
                   fusesBias ? ", bias" : "", shape.accumulate ? ", adding" : "",
                   shape.strideBias ? strFormat(", adding rows {} apart", shape.strideBias) : "",
                   formatShape({shape.strideA, shape.strideB, shape.strideC}),
                   formatShape({alignments.a, alignments.b, alignments.c, alignments.bias}),
                   cudaWorkspaceBytes(shape));
}

std::string blasVersion() {
  const size_t version = cublasLtGetVersion();
  return strFormat("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

} // namespace gptc::cuda
