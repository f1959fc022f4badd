// The messages between the stages of a pipeline, as MPI's synchronous sends. Those are never
// buffered, so a schedule that would hang on a GPU hangs here too.
#pragma once

#include "runtime/core/Communicator.h"

#include <mpi.h>
#include <vector>

namespace gptc::cpu {

/// Allocates nothing after the first step.
class MpiMessages {
public:
  MpiMessages(const Mesh &mesh, int rank) : mesh(mesh), rank(rank) {}

  void start(Direction direction, int stage, std::span<const DeviceBytes> buffers);
  /// `number` counts from 1.
  bool isDone(int64_t number);
  /// Does what can be done without waiting. True once every message is done.
  bool advance();
  /// Restarts the numbering. Every message must be done.
  void clear();

private:
  const Mesh mesh;
  const int rank;
  std::vector<MPI_Request> requests;
  std::vector<size_t> ends; ///< Where each message's requests end.
  size_t firstOpen = 0;
};

} // namespace gptc::cpu
