// A rank's NCCL communicators, one for each distinct group of the mesh that it is in.
#pragma once

#include "runtime/core/Communicator.h"
#include "runtime/job/Job.h"

#include <nccl.h>

#include <vector>

namespace gptc::cuda {

/// NCCL waits for ever to free a communicator that a graph holds, so graphs must go first.
class NcclGroups {
public:
  /// Every rank calls this, with its GPU current.
  NcclGroups(Job &job, const Mesh &mesh);

  /// "NCCL 2.28.9", of the library that was loaded.
  static std::string describe();

  /// Whether there are several communicators, and NCCL starts their work in the order of the calls
  /// whichever streams it is on.
  bool keepsOrder() const { return ordered; }

  /// Queues the transfers as one group, which NCCL fuses into few kernels.
  void enqueue(const CollectiveShape &shape, std::span<const Transfer> transfers,
               cudaStream_t stream) const;
  /// Throws `RunError` if a queued collective has failed.
  void throwIfFailed() const;
  /// Parts from the other ranks in good order, once all that was queued is done. Without this, the
  /// destructor abandons what is queued, and waits for no other rank.
  void close();

private:
  /// A member of its own, so that a constructor that fails aborts those it has made.
  struct Handles : std::vector<ncclComm_t> {
    Handles() = default;
    Handles(const Handles &) = delete;
    Handles &operator=(const Handles &) = delete;
    ~Handles();
  };

  ncclComm_t along(Axis axis) const;

  bool ordered = false;
  Handles handles; ///< All ranks, then the tensor and the data group if they differ from that.
};

} // namespace gptc::cuda
