// Each rank connects to rank 0 and sends a greeting. Rank 0 answers an expected greeting and closes
// any other connection. The greeting catches mistakes, such as another job using the same port, but
// it is not authentication.
#include "runtime/job/Rendezvous.h"

#include "runtime/job/RendezvousAddress.h"
#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"
#include "support/system/Files.h"

#include <algorithm>
#include <poll.h>
#include <sys/resource.h>
#include <thread>

namespace gptc {
namespace {

struct Greeting {
  uint64_t job;
  int32_t rank;
  int32_t isData;
};

/// The answer is not an echo, because TCP can connect a socket to itself.
uint64_t answerTo(const Greeting &greeting) { return ~greeting.job; }

struct Meeting {
  explicit Meeting(const Launcher &launcher, double seconds)
      : launcher(launcher), place(findRendezvousAddress(launcher)),
        job(Digest().add("gptc rendezvous 1").add(launcher.jobName).value()), seconds(seconds) {}

  double secondsLeft() const { return seconds - clock.seconds(); }

  std::string describe() const {
    return place.hosts.empty() ? "this machine's socket for the job"
                               : strFormat("{}, port {}", join(place.hosts, " or "), place.port);
  }

  std::vector<Address> addresses() const {
    if (place.hosts.empty())
      return {Address::local(strFormat("gptc-{}", job))};
    std::vector<Address> all;
    for (const std::string &host : place.hosts)
      std::ranges::copy(Address::resolve(host, place.port), std::back_inserter(all));
    return all;
  }

  const Launcher &launcher;
  const RendezvousAddress place;
  const uint64_t job;
  const double seconds;
  const Stopwatch clock = {};
};

/// Rank 0's side of the rendezvous. It never blocks on a single connection, so a silent client
/// cannot delay the others.
class RendezvousServer {
public:
  explicit RendezvousServer(const Meeting &meeting)
      : meeting(meeting),
        // Do not bind to the host name: on the machine itself, it often resolves to loopback.
        listener(Socket::listen(meeting.place.loopback ? meeting.addresses().at(0)
                                                       : Address::any(meeting.place.port))) {
    if (!listener.isOpen())
      throw RunError(
          strFormat("cannot wait for the other ranks at {}: {}; set MASTER_PORT to another port",
                    meeting.describe(), lastSystemError()));
    for (int rank = 1; rank < meeting.launcher.size; ++rank)
      links.push_back({rank, {}, {}});
  }

  std::vector<Link> run() {
    while (!std::ranges::all_of(links, &Link::isOpen) && meeting.secondsLeft() > 0) {
      std::vector<pollfd> watched{{listener.descriptor(), POLLIN, 0}};
      for (const Caller &caller : callers)
        watched.push_back({caller.socket.descriptor(), POLLIN, 0});
      ::poll(watched.data(), watched.size(), pollMilliseconds(meeting.secondsLeft()));

      if (Socket socket = listener.accept(); socket.isOpen())
        callers.push_back({std::move(socket)});
      for (Caller &caller : callers)
        hear(caller);
      std::erase_if(callers, [](const Caller &caller) { return !caller.socket.isOpen(); });
      if (callers.size() > maxCallers)
        callers.erase(callers.begin());
    }
    return std::move(links);
  }

private:
  /// Limits the pending connections, so that silent clients cannot use up the file descriptors. A
  /// real rank that is dropped connects again.
  static constexpr size_t maxCallers = 128;

  struct Caller {
    Socket socket;
    Greeting greeting = {};
    int64_t heard = 0;
  };

  /// Reads more of the caller's greeting. Moves the socket out of `caller` once the greeting is
  /// accepted or refused.
  void hear(Caller &caller) {
    const Greeting &greeting = caller.greeting;
    const int64_t count = caller.socket.receiveReady(
        reinterpret_cast<char *>(&caller.greeting) + caller.heard, sizeof greeting - caller.heard);
    caller.heard += count;
    if (count >= 0 && caller.heard < int64_t{sizeof greeting})
      return;
    Socket socket = std::move(caller.socket);
    if (count < 0 || greeting.job != meeting.job || greeting.rank < 1 ||
        greeting.rank >= meeting.launcher.size)
      return;
    Link &link = links[greeting.rank - 1];
    Socket &place = greeting.isData ? link.data : link.control;
    if (const uint64_t answer = answerTo(greeting);
        !place.isOpen() && socket.send(&answer, sizeof answer))
      place = std::move(socket);
  }

  const Meeting &meeting;
  Socket listener;
  std::vector<Caller> callers;
  std::vector<Link> links;
};

/// Connects to rank 0. Rank 0 may start much later, so every failure is retried until the timeout.
Socket call(const Meeting &meeting, bool isData) {
  const Greeting greeting{meeting.job, meeting.launcher.rank, isData};
  std::string cause;
  for (double pause = 0.002; cause.empty() || meeting.secondsLeft() > 0;
       pause = std::min(1.5 * pause, 0.25)) {
    // Resolve the name on every attempt: a cluster may register it only once the machine is up.
    cause = "that name has no address; set MASTER_ADDR to one that works";
    for (const Address &address : meeting.addresses()) {
      Socket socket = Socket::connect(address, std::min(3.0, meeting.secondsLeft()));
      uint64_t answer = 0;
      if (socket.isOpen() && socket.send(&greeting, sizeof greeting) &&
          socket.becomesReadable(meeting.secondsLeft()) &&
          socket.receiveReady(&answer, sizeof answer) == sizeof answer &&
          answer == answerTo(greeting))
        return socket;
      cause = socket.isOpen() ? "what listens there does not expect this rank" : lastSystemError();
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(pause));
  }
  throw RunError(
      strFormat("rank {} could not reach rank 0 at {} within {} ('parallel.timeout_seconds'): {}",
                greeting.rank, meeting.describe(), formatDuration(meeting.seconds), cause));
}

/// Rank 0 needs two descriptors per rank, so the usual limit of 1,024 would cap a job at 500 ranks.
void raiseDescriptorLimit() {
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

} // namespace

std::vector<Link> meet(const Launcher &launcher, double seconds) {
  const Meeting meeting(launcher, seconds);
  if (launcher.rank == 0) {
    raiseDescriptorLimit();
    return RendezvousServer(meeting).run();
  }
  std::vector<Link> links;
  links.push_back({0, call(meeting, false), call(meeting, true)});
  return links;
}

} // namespace gptc
