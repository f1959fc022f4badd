// The cuBLASLt descriptors of one GEMM.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// Each operand's alignment in bytes: the largest power of two, up to `bufferAlignment`, that
/// divides the address of every row. An algorithm is valid only for operands at least as aligned as
/// those it was chosen for, and launches that share a kernel may use views at different offsets.
struct MatmulAlignments {
  uint32_t a, b, c, bias;

  static MatmulAlignments of(const MatmulShape &shape, const Call &call);
  bool operator==(const MatmulAlignments &) const = default;
};

class MatmulProblem {
public:
  /// With `AndInput`, a call's second output gets the GELU's input.
  enum class Gelu { None, Alone, AndInput };

  /// If `fuseBias` is false, a single-row bias is left for the caller to add.
  MatmulProblem(CudaDevice &device, const MatmulShape &shape, const Call &call, bool fuseBias,
                Gelu gelu = Gelu::None);

  /// Up to eight algorithms, in the heuristic's order. There may be none.
  std::vector<cublasLtMatmulAlgo_t> algorithms() const;
  void run(const cublasLtMatmulAlgo_t &algorithm, const Call &call) const;

  /// Everything that the list of algorithms depends on, the GPU and the library included.
  std::string identity() const;

  const MatmulAlignments alignments;
  const bool fusesBias;

private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  void setPointers(const Call &call) const;

  CudaDevice &device;
  MatmulShape shape;
  Gelu gelu;
  Layout layoutA, layoutB, layoutC;
  Layout layoutAddend; ///< The layout of the bias if that is a full matrix, or else of C.
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

/// Returns the loaded library's name and version, such as "cuBLASLt 13.1.0".
std::string blasVersion();

} // namespace gptc::cuda
