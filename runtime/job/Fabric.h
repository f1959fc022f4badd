// What a target supplies to run on several devices. Generated source includes this file.
#pragma once

#include "support/contract/Mesh.h"

#include <memory>

namespace gptc {

class Communicator;
class Device;
class Job;

/// A program for several devices includes runtime/cpu/Mpi.h or runtime/cuda/Nccl.h, each of which
/// defines a `Fabric` named `fabric` in its target's namespace.
struct Fabric {
  enum class Library { Mpi, Nccl };

  Library library;
  /// Every rank calls this, with a device that outlives the result.
  std::unique_ptr<Communicator> (*connect)(Device &device, Job &job, const Mesh &mesh);
};

} // namespace gptc
