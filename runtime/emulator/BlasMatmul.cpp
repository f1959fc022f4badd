// Stand-ins for cuBLASLt's heuristic and GEMM. An emulated algorithm requires the full alignment
// and the full workspace that the caller declared to the heuristic.
#include "runtime/emulator/BlasDescriptors.h"
#include "runtime/emulator/Gemm.h"
#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Streams.h"

#include <algorithm>
#include <bit>
#include <vector>

using namespace gptc;
using namespace gptc::emulator;

namespace {

constexpr std::array operandNames{"A", "B", "C", "D"};
constexpr uint32_t workspaceAlignment = 256;
/// The real library sometimes has no algorithm with an epilogue. To exercise callers' fallbacks,
/// the emulator offers no algorithm for a bias that is aligned to fewer bytes than this.
constexpr uint32_t fusedBiasAlignment = 16;

bool isAligned(const void *pointer, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

/// The bytes of device memory that an operand spans.
struct Extent {
  const char *name;
  const void *begin;
  size_t bytes;

  void requireValid(uint32_t alignment) const {
    require(DeviceMemory::instance().holds(begin, bytes),
            "{} spans {} bytes at {}, which are not within one allocation of device memory", name,
            bytes, begin);
    require(isAligned(begin, alignment),
            "{} at {} is not aligned to the {} bytes that its algorithm was chosen for", name,
            begin, alignment);
  }

  void requireApartFrom(const Extent &other) const {
    require(!overlap(begin, bytes, other.begin, other.bytes), "{} overlaps {}", name, other.name);
  }
};

/// A validated GEMM description, without the matrices' addresses.
struct Problem {
  Problem(cublasLtMatmulDesc_t description, std::array<cublasLtMatrixLayout_t, 4> handles)
      : operation(unwrap(description)) {
    for (size_t i = 0; i < handles.size(); ++i) {
      const BlasLayout &layout = layouts[i] = unwrap(handles[i]);
      require(std::min(layout.rows, layout.columns) >= 1 &&
                  std::max(layout.leading, layout.columns) <= INT32_MAX,
              "{}'s dimensions are not between 1 and 2^31 - 1", operandNames[i]);
      require(layout.leading >= layout.rows, "{} has leading dimension {}, less than its {} rows",
              operandNames[i], layout.leading, layout.rows);
    }
    const auto [rowsA, columnsA] = applied(layouts[0], operation.transposeA);
    const auto [rowsB, columnsB] = applied(layouts[1], operation.transposeB);
    m = rowsA, n = columnsB, k = columnsA;
    require(rowsB == k, "op(A) has {} columns, but op(B) has {} rows", k, rowsB);
    for (const size_t i : {2, 3})
      require(layouts[i].rows == m && layouts[i].columns == n,
              "{} is {} x {}, but the product is {} x {}", operandNames[i], layouts[i].rows,
              layouts[i].columns, m, n);
    requireSupportedTypes();
    const uint32_t activation = operation.epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    const bool keepsInput = activation == CUBLASLT_EPILOGUE_GELU_AUX;
    require(activation == (hasBias() ? 0 : CUBLASLT_EPILOGUE_DEFAULT) || keepsInput ||
                activation == CUBLASLT_EPILOGUE_GELU,
            "epilogue {} is not emulated", operation.epilogue);
    require(keepsInput == (operation.auxiliary != nullptr),
            "an auxiliary pointer must be set exactly when the epilogue writes to it");
    require(!keepsInput || (operation.auxiliaryLeading >= m && operation.auxiliaryLeading % 8 == 0),
            "the auxiliary leading dimension must be at least {}, and a multiple of 8", m);
    require(hasBias() == (operation.bias != nullptr),
            "a bias pointer must be set exactly when the epilogue adds a bias");
  }

  void requireSupportedTypes() const {
    const auto [a, b, c, d] =
        std::tuple(layouts[0].type, layouts[1].type, layouts[2].type, layouts[3].type);
    if (isFloat8(a) && isFloat8(b))
      return requireFp8Contract();
    require(!operation.scaleA && !operation.scaleB && !operation.fastSums,
            "scales and fast sums are only for FP8");
    require(a == b && c == d && (d == a || d == ElementType::F32) &&
                (!operation.tf32 || a == ElementType::F32),
            "unsupported types: A {}, B {}, C {}, D {}{}", nameOf(a), nameOf(b), nameOf(c),
            nameOf(d), operation.tf32 ? ", with TF32" : "");
    require(a != ElementType::BF16 || gpu.sm >= 80, "unsupported types: bf16 on sm_{}", gpu.sm);
  }

  void requireFp8Contract() const {
    using enum ElementType;
    require(gpu.sm >= 89, "unsupported types: FP8 on sm_{}", gpu.sm);
    require(layouts[0].type == E4M3 || layouts[1].type == E4M3, "A and B cannot both be e5m2");
    require(layouts[2].type == layouts[3].type && !isFloat8(layouts[3].type) && !operation.tf32,
            "FP8 is emulated only with C and D of one wider type, and sums in fp32");
    require(!hasBias() || layouts[3].type != F32, "an fp32 D would need a bf16 bias in FP8");
    require(gpu.sm / 10 == 10 ||
                (operation.transposeA == CUBLAS_OP_T && operation.transposeB == CUBLAS_OP_N),
            "on sm_{}, FP8 needs A transposed and B not", gpu.sm);
    for (size_t i = 0; i < layouts.size(); ++i)
      require((layouts[i].rows | layouts[i].leading) * elementBytes(layouts[i].type) % 16 == 0,
              "in FP8, {}'s rows and leading dimension must be multiples of 16 bytes",
              operandNames[i]);
  }

  static std::pair<int64_t, int64_t> applied(const BlasLayout &layout, int32_t op) {
    require(op == CUBLAS_OP_N || op == CUBLAS_OP_T, "transposition {} is not emulated", op);
    return op == CUBLAS_OP_T ? std::pair(layout.columns, layout.rows)
                             : std::pair(layout.rows, layout.columns);
  }

  int64_t splitStep() const { return isFloat8(layouts[0].type) ? 128 : 64; }
  bool hasBias() const { return operation.epilogue & CUBLASLT_EPILOGUE_BIAS; }

  uint64_t fingerprint() const {
    std::string text = strFormat("{} {} {} {}", operation.transposeA, operation.transposeB,
                                 operation.epilogue, operation.tf32);
    for (const BlasLayout &layout : layouts)
      text += strFormat(" {} {} {}{}", layout.rows, layout.columns, layout.leading,
                        nameOf(layout.type));
    return std::hash<std::string>()(text);
  }

  Extent extent(size_t operand, const void *pointer) const {
    const BlasLayout &layout = layouts[operand];
    return {operandNames[operand], pointer,
            static_cast<size_t>((layout.columns - 1) * layout.leading + layout.rows) *
                elementBytes(layout.type)};
  }

  StridedMatrix matrix(size_t operand, const void *pointer, int32_t op) const {
    const BlasLayout &layout = layouts[operand];
    return op == CUBLAS_OP_T ? StridedMatrix{pointer, layout.type, layout.leading, 1}
                             : StridedMatrix{pointer, layout.type, 1, layout.leading};
  }

  BlasOperation operation;
  std::array<BlasLayout, 4> layouts;
  int64_t m, n, k;
};

/// The contents of a `cublasLtMatmulAlgo_t`.
struct Algorithm {
  uint64_t problem, workspaceBytes;
  std::array<uint32_t, 4> alignments;
  uint64_t backwards; ///< Whether k is summed in reverse, as the second of the two algorithms does.
  /// Set for the first algorithm when split-K is allowed. It then drops the last k mod 64 terms, to
  /// reproduce the bug in cuBLASLt's algorithm 66.
  uint64_t splitsK;
  std::array<uint64_t, 2> unused{};
};

void checkOperands(const Problem &problem, const Algorithm &algorithm,
                   std::array<const void *, 4> pointers, const void *workspace) {
  std::vector<Extent> operands;
  for (size_t i = 0; i < pointers.size(); ++i) {
    operands.push_back(problem.extent(i, pointers[i]));
    operands.back().requireValid(
        std::max(algorithm.alignments[i], isFloat8(problem.layouts[0].type) ? 16U : 1U));
  }
  const Extent c = operands[2], d = operands[3];
  d.requireApartFrom(operands[0]);
  d.requireApartFrom(operands[1]);
  if (c.begin != d.begin || problem.layouts[2] != problem.layouts[3])
    d.requireApartFrom(c);
  if (problem.hasBias()) {
    operands.push_back({"the bias", problem.operation.bias,
                        static_cast<size_t>(problem.m) * elementBytes(problem.layouts[3].type)});
    operands.back().requireValid(fusedBiasAlignment);
  }
  if (const BlasOperation &operation = problem.operation; operation.auxiliary) {
    operands.push_back(
        {"the auxiliary matrix", operation.auxiliary,
         static_cast<size_t>((problem.n - 1) * operation.auxiliaryLeading + problem.m) *
             elementBytes(problem.layouts[3].type)});
    operands.back().requireValid(fusedBiasAlignment);
    d.requireApartFrom(operands.back());
  }
  for (const float *scale : {problem.operation.scaleA, problem.operation.scaleB}) {
    if (scale) {
      operands.push_back({"a scale", scale, sizeof(float)});
      operands.back().requireValid(sizeof(float));
    }
  }
  if (algorithm.workspaceBytes > 0) {
    const Extent scratch{"the workspace", workspace, algorithm.workspaceBytes};
    scratch.requireValid(workspaceAlignment);
    for (const Extent &operand : operands)
      scratch.requireApartFrom(operand);
  }
}

} // namespace

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t aDesc,
    cublasLtMatrixLayout_t bDesc, cublasLtMatrixLayout_t cDesc, cublasLtMatrixLayout_t dDesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
  return blasCall([&] {
    require(requestedAlgoCount > 0, "the heuristic is asked for no algorithm");
    const Problem problem(operationDesc, {aDesc, bDesc, cDesc, dDesc});
    const BlasPreference &limits = unwrap(preference);
    *returnAlgoCount =
        isAligned(problem.operation.bias, fusedBiasAlignment) ? std::min(requestedAlgoCount, 2) : 0;
    for (int i = 0; i < *returnAlgoCount; ++i) {
      cublasLtMatmulHeuristicResult_t &result = heuristicResultsArray[i] = {};
      const bool splitsK = i == 0 && problem.k > problem.splitStep() &&
                           limits.reductionSchemes != CUBLASLT_REDUCTION_SCHEME_NONE;
      result.algo = std::bit_cast<cublasLtMatmulAlgo_t>(Algorithm{
          problem.fingerprint(), limits.workspaceBytes, limits.alignments, i == 1, splitsK});
      result.workspaceSize = limits.workspaceBytes;
      result.state = CUBLAS_STATUS_SUCCESS;
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    void *buf, size_t sizeInBytes,
                                                    size_t *sizeWritten) {
  return blasCall([&] {
    require(attr == CUBLASLT_ALGO_CONFIG_SPLITK_NUM, "algorithm attribute {} is not emulated",
            attr);
    require(sizeInBytes == sizeof(int32_t), "attribute {} takes 4 bytes, not {}", attr,
            sizeInBytes);
    *static_cast<int32_t *>(buf) = std::bit_cast<Algorithm>(*algo).splitsK ? 2 : 1;
    *sizeWritten = sizeInBytes;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t computeDesc, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t aDesc, const void *b,
                              cublasLtMatrixLayout_t bDesc, const void *beta, const void *c,
                              cublasLtMatrixLayout_t cDesc, void *d, cublasLtMatrixLayout_t dDesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspaceSizeInBytes, cudaStream_t stream) {
  return blasCall([&] {
    if (const auto &failure = Streams::instance().failure())
      throw Fault(*failure);
    const Problem problem(computeDesc, {aDesc, bDesc, cDesc, dDesc});
    require(algo != nullptr, "a product without an algorithm would run the heuristic every time");
    const auto algorithm = std::bit_cast<Algorithm>(*algo);
    require(algorithm.problem == problem.fingerprint(),
            "the algorithm was chosen for another product");
    require(workspaceSizeInBytes >= algorithm.workspaceBytes,
            "the algorithm needs {} bytes of workspace, but has {}", algorithm.workspaceBytes,
            workspaceSizeInBytes);
    checkOperands(problem, algorithm, {a, b, c, d}, workspace);

    const Gemm gemm{.m = problem.m,
                    .n = problem.n,
                    .k = problem.k - (algorithm.splitsK ? problem.k % problem.splitStep() : 0),
                    .alpha = *static_cast<const float *>(alpha),
                    .beta = *static_cast<const float *>(beta),
                    .a = problem.matrix(0, a, problem.operation.transposeA),
                    .b = problem.matrix(1, b, problem.operation.transposeB),
                    .c = problem.matrix(2, c, CUBLAS_OP_N),
                    .bias = problem.operation.bias,
                    .d = d,
                    .strideD = problem.layouts[3].leading,
                    .gelu = (problem.operation.epilogue & CUBLASLT_EPILOGUE_GELU) != 0,
                    .beforeGelu = problem.operation.auxiliary,
                    .strideBeforeGelu = problem.operation.auxiliaryLeading,
                    .tf32 = problem.operation.tf32 && gpu.sm >= 80,
                    .backwards = algorithm.backwards != 0};
    Streams::instance().enqueue(stream, [=, operation = problem.operation] {
      poison(workspace, algorithm.workspaceBytes);
      Gemm scaled = gemm; // Scales are read when the GEMM runs, also in a graph.
      for (const float *scale : {operation.scaleA, operation.scaleB})
        scaled.alpha *= scale ? *scale : 1;
      scaled.run();
      // Charge the first algorithm an extra tick, so that timing prefers the second.
      Streams::instance().ticks += !gemm.backwards;
    });
  });
}
