// Where rank 0 waits for the other ranks.
#pragma once

#include "support/system/Launcher.h"

#include <vector>

namespace gptc {

struct RendezvousAddress {
  /// Names of rank 0's machine, of which one must work. If empty, the rendezvous uses a Unix socket
  /// named after the job, which no other job can be using.
  std::vector<std::string> hosts;
  int port = 0;
  bool loopback = true; ///< No other machine may connect.
};

/// Throws `InputError` if the environment does not identify rank 0's machine.
RendezvousAddress findRendezvousAddress(const Launcher &launcher);

/// "gpu07" for "gpu[07-09,12],login".
std::string firstSlurmHost(std::string_view list);

} // namespace gptc
