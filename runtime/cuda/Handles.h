// Turns the statuses of NVIDIA's libraries into `RunError`, and wraps their handles in RAII owners.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace gptc::cuda {

/// Throws "cannot <action>: <reason>" unless `status` is success.
void check(cudaError_t status, const char *action);
void check(cublasStatus_t status, const char *action);

template <auto Destroy>
struct Destroyer {
  template <typename T>
  void operator()(T *handle) const {
    // Ignore the status: a failure here only repeats an error that was already thrown.
    Destroy(handle);
  }
};

template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

/// Owns the handle that `create(&handle, arguments...)` makes.
template <typename Owner, typename Create, typename... Arguments>
Owner createOwned(const char *action, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), action);
  return Owner(handle);
}

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event makeEvent(unsigned flags = cudaEventDisableTiming) {
  return createOwned<Event>("create an event", cudaEventCreateWithFlags, flags);
}

} // namespace gptc::cuda
