// Connects rank 0 to each of the other ranks.
#pragma once

#include "runtime/job/Socket.h"
#include "support/system/Launcher.h"

namespace gptc {

/// The connections between rank 0 and one other rank. Heartbeats use `control`, so that they never
/// queue behind data.
struct Link {
  int rank; ///< The rank at the other end.
  Socket control, data;

  bool isOpen() const { return control.isOpen() && data.isOpen(); }
};

/// Performs the rendezvous. Rank 0 gets a link to each other rank, in order; links to ranks that
/// did not connect within `seconds` are not open. Any other rank gets its link to rank 0. Throws
/// `InputError` and `RunError`.
std::vector<Link> meet(const Launcher &launcher, double seconds);

} // namespace gptc
