// Instantiates the forms among which a GEMM with an epilogue chooses.
#pragma once

#include "runtime/cuda/FinishingTeam.h"
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/TensorCoreProduct.h"

#ifdef GPTC_WITH_CUTLASS
#include "runtime/cuda/cutlass/HopperProduct.h"
#endif

namespace gptc::cuda {

template <typename Epilogue, typename T, bool TransposeB, bool Cutlass, typename... Parameters>
void addFusedForms(FusedMatmulInfo &info, KernelEntry<Rows, Parameters...>) {
#ifdef GPTC_WITH_CUTLASS
  if constexpr (Cutlass)
    info.products.push_back(hopperProduct<Epilogue, T, TransposeB, Parameters...>());
#endif
  if (builtSm == 90 && !emulated && info.products.empty())
    info.remark = Cutlass ? "; not CUTLASS: this program was built without it"
                          : "; not CUTLASS: 'cuda.cutlass' is off, or gptc was built without it";
  info.preferred = std::ssize(info.products) + emulated;
  if constexpr (builtSm >= 80)
    info.products.push_back(tensorCoreProduct<Epilogue, T, TransposeB, Parameters...>());
  if constexpr (Epilogue::shape.guesses)
    info.checkGuesses = kernelEntry<finishRows<Epilogue, true, Parameters...>>().address;
  if constexpr (Epilogue::shape.finishesRows)
    info.finishRows = kernelEntry<finishRows<Epilogue, false, Parameters...>>().address;
}

/// `Function` and `KernelTeam` are the epilogue as a kernel of its own.
template <auto Function, typename KernelTeam, typename Epilogue, typename T, bool TransposeB,
          bool Cutlass>
std::unique_ptr<Kernel> makeFusedMatmul(Device &device, const MatmulShape &shape, const char *name,
                                        std::initializer_list<RowSum> sums,
                                        std::initializer_list<EpilogueOperand> operands) {
  FusedMatmulInfo info{name, Epilogue::shape, rowKernelInfo<Function, KernelTeam>(),
                       sums, operands,        kernelEntry<addBias<T>>()};
  addFusedForms<Epilogue, T, TransposeB, Cutlass>(info, kernelEntry<Function>());
  return createFusedMatmul(device, shape, std::move(info));
}

} // namespace gptc::cuda
