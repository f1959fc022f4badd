// What the emulated NCCL's sends and receives demand of their arguments, and how they pair up.
#pragma once

#include "runtime/emulator/Peers.h"

#include <array>
#include <string>

namespace gptc::emulator {

/// What a rank tells others that it is about to do.
using CallText = std::array<char, 128>;
CallText toCallText(const std::string &call);

struct Message {
  bool sends;
  int peer; ///< A rank in `Peers`.
  std::span<std::byte> bytes;
};

/// The sends and receives of one group, on one communicator. They make progress together.
struct MessageGroup {
  std::vector<Message> messages;
  int communicator;

  /// Whether the group only sends or only receives, as the stages of a pipeline do.
  bool isOneWay() const;
  /// Refuses buffers outside device memory, and one that is written while another uses it.
  void requireValid() const;
  /// Returns once each peer has run the matching group. Any other call of a peer's is a fault.
  void run(const Peers &peers) const;
};

} // namespace gptc::emulator
