// How the host waits for the GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace gptc::cuda {

/// A collective whose network has failed never ends, and CUDA knows nothing of it. So while there
/// is a `checkPeers`, the host polls and calls it, rather than blocking.
class Waiter {
public:
  void await(cudaStream_t stream) const;
  void await(cudaEvent_t event) const;

  /// Throws `RunError` if waiting is in vain.
  std::function<void()> checkPeers;
};

} // namespace gptc::cuda
