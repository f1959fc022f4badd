// One product as cuBLASLt sees it.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cuda {

/// The largest powers of two, up to `bufferAlignment`, that divide the start of every row. An
/// algorithm is valid only for operands as well aligned as those it was chosen for, and the
/// launches that share a kernel may take views at different offsets.
struct MatmulAlignments {
  uint32_t a, b, c, bias;

  static MatmulAlignments of(const MatmulShape &shape, const Call &call);
  bool operator==(const MatmulAlignments &) const = default;
};

class MatmulProblem {
public:
  /// Unless `fuseBias`, the product leaves out a bias that is a row.
  MatmulProblem(CudaDevice &device, const MatmulShape &shape, const Call &call, bool fuseBias);

  /// Up to eight algorithms, in the heuristic's order. There may be none.
  std::vector<cublasLtMatmulAlgo_t> algorithms() const;
  void run(const cublasLtMatmulAlgo_t &algorithm, const Call &call) const;

  /// Everything that the list of algorithms depends on, the GPU and the library included.
  std::string identity() const;

  const MatmulAlignments alignments;
  const bool fusesBias;

private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  CudaDevice &device;
  MatmulShape shape;
  Layout layoutA, layoutB, layoutC;
  Layout layoutAddend; ///< Of the bias if it is a matrix, and else of C.
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

/// "cuBLASLt 13.1.0".
std::string blasVersion();

} // namespace gptc::cuda
