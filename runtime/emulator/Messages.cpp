#include "runtime/emulator/Messages.h"

#include "runtime/emulator/Fault.h"
#include "runtime/emulator/Memory.h"

#include <algorithm>
#include <map>

namespace gptc::emulator {
namespace {

/// The bytes of all messages that go one way between two ranks.
struct Bundle {
  std::vector<std::byte> bytes;
  size_t messages = 0, taken = 0;
};

CallText describe(const Bundle &sent, const Bundle &received, int communicator) {
  return toCallText(strFormat("{} ncclSend of {} bytes and {} ncclRecv of {} on communicator {}",
                              sent.messages, sent.bytes.size(), received.messages,
                              received.bytes.size(), communicator));
}

} // namespace

CallText toCallText(const std::string &call) {
  CallText text{};
  call.copy(text.data(), text.size() - 1);
  return text;
}

bool MessageGroup::isOneWay() const {
  return std::ranges::all_of(
      messages, [&](const Message &each) { return each.sends == messages.front().sends; });
}

void MessageGroup::requireValid() const {
  for (const Message &one : messages) {
    require(DeviceMemory::instance().holds(one.bytes.data(), one.bytes.size()),
            "the buffer of {} is not within one allocation of device memory",
            one.sends ? "ncclSend" : "ncclRecv");
    for (const Message &other : messages)
      require(
          &one == &other || one.sends ||
              !overlap(one.bytes.data(), one.bytes.size(), other.bytes.data(), other.bytes.size()),
          "the buffer of ncclRecv overlaps another in the same group");
  }
}

void MessageGroup::run(const Peers &peers) const {
  struct Traffic {
    Bundle sent, received;
    CallText own, theirs;
  };
  std::map<int, Traffic> byPeer;
  for (const Message &message : messages) {
    Bundle &bundle = message.sends ? byPeer[message.peer].sent : byPeer[message.peer].received;
    bundle.bytes.insert(bundle.bytes.end(), message.bytes.begin(), message.bytes.end());
    ++bundle.messages;
  }
  std::vector<Peers::Swap> greetings;
  std::vector<Peers::Trade> trades;
  for (auto &[peer, traffic] : byPeer) {
    traffic.own = describe(traffic.sent, traffic.received, communicator);
    greetings.push_back({peer, &traffic.own, &traffic.theirs});
    trades.push_back({peer, traffic.sent.bytes, traffic.received.bytes});
  }
  peers.exchange(greetings, sizeof(CallText));
  for (const auto &[peer, traffic] : byPeer)
    require(traffic.theirs == describe(traffic.received, traffic.sent, communicator),
            "the ranks disagree: rank {} calls {}, but rank {} calls {}", peers.rank(),
            traffic.own.data(), peer, traffic.theirs.data());
  peers.trade(trades);
  for (const Message &message : messages) {
    Bundle &bundle = byPeer[message.peer].received;
    if (message.sends)
      continue;
    std::ranges::copy(std::span(bundle.bytes).subspan(bundle.taken, message.bytes.size()),
                      message.bytes.begin());
    bundle.taken += message.bytes.size();
  }
}

} // namespace gptc::emulator
