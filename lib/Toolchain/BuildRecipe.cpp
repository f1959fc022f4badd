#include "gptc/Toolchain/BuildRecipe.h"

#include "support/base/Format.h"
#include "llvm/ADT/STLExtras.h"

namespace gptc {

BuildRecipe::BuildRecipe(const BuildTarget &target)
    : libraries{"gptc-app", "gptc-train", "gptc-trial"} {
  if (target.severalDevices)
    libraries.emplace_back(target.kind == TargetKind::Cpu ? "gptc-mpi" : "gptc-nccl");
  switch (target.kind) {
  case TargetKind::Cpu:
    // Each scalar op is printed as its own statement, across which clang would not form FMAs.
    flags = {"-O2", "-march=native", "-ffp-contract=fast"};
    libraries.emplace_back("gptc-cpu");
    if (target.severalDevices)
      packages.push_back(Package::Mpi);
    break;
  case TargetKind::Cuda:
    flags = {"-O2"};
    llvm::append_values(libraries, "gptc-host", cudnnLibrary, "gptc-cuda");
    packages.push_back(Package::CublasLt);
    if (target.severalDevices)
      packages.push_back(Package::Nccl);
    break;
  case TargetKind::CudaEmulated:
    flags = {"-O1", "-DGPTC_EMULATED"};
    if (target.sm)
      flags.push_back(strFormat("-DGPTC_EMULATED_SM={}", target.sm));
    llvm::append_values(libraries, "gptc-host", "gptc-cuda", "gptc-emulator");
    packages.push_back(Package::BoostContext);
    break;
  }
  llvm::append_values(libraries, "gptc-core", "gptc-job", "gptc-support");
}

static const char *cmakeTargetOf(Package package) {
  switch (package) {
  case Package::Mpi:
    return "MPI::MPI_CXX";
  case Package::Nccl:
    return "${GPTC_NCCL_LIBRARY}";
  case Package::CublasLt:
    return "CUDA::cublasLt";
  case Package::BoostContext:
    return "Boost::context";
  }
  llvm_unreachable("unknown package");
}

std::string BuildRecipe::toCMake() const {
  std::vector<std::string> linked = libraries;
  llvm::append_range(linked, llvm::map_range(packages, cmakeTargetOf));
  return strFormat("set(flags {})\nset(libraries {})\n", join(flags, " "), join(linked, " "));
}

} // namespace gptc
