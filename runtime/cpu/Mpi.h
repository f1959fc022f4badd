// Collectives between CPU ranks. Only a program for several devices includes this, and links MPI.
#pragma once

#include "runtime/job/Fabric.h"

namespace gptc::cpu {

/// Its `connect` starts MPI, and the communicator's end finishes it, so a process connects once.
extern const Fabric fabric;

} // namespace gptc::cpu
