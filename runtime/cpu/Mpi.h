// Collectives between CPU ranks. Only a program for several devices includes this, and links MPI.
#pragma once

#include "runtime/job/Fabric.h"

namespace gptc::cpu {

/// `connect` initialises MPI, and destroying the communicator finalises it, so a process can
/// connect only once.
extern const Fabric fabric;

} // namespace gptc::cpu
