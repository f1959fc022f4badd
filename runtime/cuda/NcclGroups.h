// A rank's NCCL communicators, one for each distinct group of the mesh that it is in.
#pragma once

#include "runtime/core/Communicator.h"
#include "runtime/job/Job.h"

#include <nccl.h>

#include <vector>

namespace gptc::cuda {

/// Destroy CUDA graphs before this object: NCCL hangs when freeing a communicator that a graph
/// still holds.
class NcclGroups {
public:
  /// Every rank calls this, with its GPU current.
  NcclGroups(Job &job, const Mesh &mesh);

  /// Returns the loaded library's name and version, such as "NCCL 2.28.9".
  static std::string describe();

  /// Whether there are several communicators, and NCCL starts their work in the order of the calls
  /// whichever streams it is on.
  bool keepsOrder() const { return ordered; }

  /// Queues the transfers as one group, which NCCL fuses into few kernels.
  void enqueue(const CollectiveShape &shape, std::span<const Transfer> transfers,
               cudaStream_t stream) const;
  void enqueueMessage(Direction direction, int stage, std::span<const DeviceBytes> buffers,
                      cudaStream_t stream) const;
  /// Throws `RunError` if a queued collective has failed.
  void throwIfFailed() const;
  /// Shuts the communicators down cleanly; all queued work must be done. Without this call, the
  /// destructor aborts queued work and waits for no other rank.
  void close();

private:
  /// Aborts its communicators on destruction. It is a separate type so that this also happens when
  /// the `NcclGroups` constructor throws.
  struct Handles : std::vector<ncclComm_t> {
    Handles() = default;
    Handles(const Handles &) = delete;
    Handles &operator=(const Handles &) = delete;
    ~Handles();
  };

  ncclComm_t along(Axes axes) const;

  const Mesh mesh;
  const std::vector<Axes> groups = mesh.communicators();
  bool ordered = false;
  Handles handles; ///< One for each of `groups`.
};

} // namespace gptc::cuda
