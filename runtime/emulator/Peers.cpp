// Connects every pair of ranks, and moves bytes between them.
#include "runtime/emulator/Peers.h"

#include "runtime/emulator/Fault.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace gptc::emulator {
namespace {

/// Joining needs a timeout: until a rank has connected, there is no socket to show that it died.
constexpr int secondsToJoin = 60;

template <typename... Values>
[[noreturn]] void fail(FormatPattern<Values...> message, const Values &...values) {
  throw Fault(cudaErrorOperatingSystem, strFormat(message, values...));
}

int makeSocket() {
  const int number = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (number < 0)
    fail("cannot make a socket: {}", lastSystemError());
  return number;
}

/// Calls `bind` or `connect`.
bool attach(decltype(connect) call, const Descriptor &socket, const std::string &path) {
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<sockaddr *>(&address), sizeof address) == 0;
}

/// Returns a descriptor of the socket's unlinked file.
int listenUnnamed(const Descriptor &socket) {
  // Not under TMPDIR, which may be too long for a socket's address.
  char folder[] = "/tmp/gptc-emulator-XXXXXX";
  if (!mkdtemp(folder))
    fail("cannot make a folder in /tmp: {}", lastSystemError());
  const std::string path = strFormat("{}/socket", folder);
  const bool listens = attach(bind, socket, path) && listen(socket.get(), SOMAXCONN) == 0;
  const int file = listens ? open(path.c_str(), O_PATH | O_CLOEXEC) : -1;
  const std::string reason = lastSystemError();
  unlink(path.c_str());
  rmdir(folder);
  if (file < 0)
    fail("cannot listen at {}: {}", path, reason);
  return file;
}

/// Polls until a socket is ready. Returns false on timeout.
bool awaitAny(std::span<pollfd> requests, int milliseconds = -1) {
  const int ready = TEMP_FAILURE_RETRY(poll(requests.data(), requests.size(), milliseconds));
  if (ready < 0)
    fail("cannot wait for the other ranks: {}", lastSystemError());
  return ready > 0;
}

/// What is left to send to one rank, and to receive from it.
struct Flow {
  int socket;
  int rank; ///< Negative until the peer has sent its greeting.
  std::span<const std::byte> out;
  std::span<std::byte> in;

  short events() const { return (out.empty() ? 0 : POLLOUT) | (in.empty() ? 0 : POLLIN); }

  void advance() {
    if (!out.empty())
      out = out.subspan(moved(send(socket, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
    if (!in.empty())
      in = in.subspan(moved(recv(socket, in.data(), in.size(), MSG_DONTWAIT)));
  }

  size_t moved(ssize_t result) const {
    if (result == 0 || (result < 0 && errno != EAGAIN))
      fail("{} has exited, or closed its communicators",
           rank < 0 ? "a rank" : strFormat("rank {}", rank));
    return std::max<ssize_t>(result, 0);
  }
};

/// Advances all flows together. Socket buffers are small, so two ranks that each finished sending
/// before receiving would deadlock.
void complete(std::vector<Flow> flows) {
  std::vector<pollfd> requests;
  do {
    requests.clear();
    for (Flow &flow : flows) {
      flow.advance();
      if (flow.events() != 0)
        requests.push_back({flow.socket, flow.events(), 0});
    }
  } while (!requests.empty() && awaitAny(requests));
}

struct Greeting {
  int rank, size;
  Listener::Address address;
};

} // namespace

Listener::Listener() : socket(makeSocket()), file(listenUnnamed(socket)) {}

Listener::Address Listener::address() const { return {getpid(), file.get()}; }

std::unique_ptr<Descriptor> Listener::accept() const {
  pollfd request{socket.get(), POLLIN, 0};
  if (!awaitAny({&request, 1}, secondsToJoin * 1000))
    fail("a rank has not joined in {} seconds", secondsToJoin);
  const int number = accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (number < 0)
    fail("cannot accept a rank: {}", lastSystemError());
  return std::make_unique<Descriptor>(number);
}

std::unique_ptr<Descriptor> Listener::connect(Address address) {
  auto socket = std::make_unique<Descriptor>(makeSocket());
  const std::string path = strFormat("/proc/{}/fd/{}", address.process, address.descriptor);
  if (!attach(::connect, *socket, path))
    fail("cannot reach a rank at {}: {}; it has exited, or is on another machine, or in another "
         "user or process namespace",
         path, lastSystemError());
  return socket;
}

Peers::Peers(int rank, int size, const Listener &own, Listener::Address first)
    : ownRank(rank), sockets(size) {
  // Each rank connects to all lower ranks. Rank 0 collects every listener's address, and then sends
  // the table to the other ranks.
  std::vector<Listener::Address> addresses(size, first);
  const auto table = std::as_writable_bytes(std::span(addresses));
  const Greeting greeting{rank, size, own.address()};
  for (int lower = 0; lower < rank; ++lower) {
    sockets[lower] = Listener::connect(addresses[lower]);
    complete({{sockets[lower]->get(), lower, std::as_bytes(std::span(&greeting, 1)),
               lower == 0 ? table : table.first(0)}});
  }
  for (int callers = size - 1 - rank; callers > 0; --callers) {
    std::unique_ptr<Descriptor> socket = own.accept();
    Greeting caller{};
    complete({{socket->get(), -1, {}, std::as_writable_bytes(std::span(&caller, 1))}});
    require(caller.size == size, "rank {} expects {} ranks, but rank {} expects {}", caller.rank,
            caller.size, rank, size);
    require(!sockets[caller.rank], "two processes are rank {}", caller.rank);
    sockets[caller.rank] = std::move(socket);
    addresses[caller.rank] = caller.address;
  }
  for (int higher = 1; rank == 0 && higher < size; ++higher)
    complete({{sockets[higher]->get(), higher, table, {}}});
}

void Peers::exchange(std::span<const Swap> swaps, size_t bytes) const {
  std::vector<Trade> trades;
  trades.reserve(swaps.size());
  for (const Swap &swap : swaps)
    trades.push_back({swap.rank,
                      {static_cast<const std::byte *>(swap.sent), bytes},
                      {static_cast<std::byte *>(swap.received), bytes}});
  trade(trades);
}

void Peers::trade(std::span<const Trade> trades) const {
  std::vector<Flow> flows;
  for (const auto &[rank, sent, received] : trades) {
    if (rank != ownRank)
      flows.push_back({sockets[rank]->get(), rank, sent, received});
    else if (!sent.empty())
      std::memmove(received.data(), sent.data(), sent.size());
  }
  complete(std::move(flows));
}

} // namespace gptc::emulator
