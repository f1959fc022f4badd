// Sockets block unless a call says otherwise, and never raise SIGPIPE.
#include "runtime/job/Socket.h"

#include "support/base/Error.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

namespace gptc {

static Address addressOf(const void *bytes, socklen_t length) {
  Address address{.length = length};
  std::memcpy(&address.storage, bytes, length);
  return address;
}

static const sockaddr *pointerTo(const Address &address) {
  return reinterpret_cast<const sockaddr *>(&address.storage);
}

static void setOption(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

static bool waitFor(int socket, short events, double seconds) {
  pollfd request{socket, events, 0};
  return ::poll(&request, 1, pollMilliseconds(seconds)) > 0;
}

int pollMilliseconds(double seconds) {
  return static_cast<int>(std::ceil(std::clamp(seconds * 1e3, 0.0, 1e9)));
}

std::vector<Address> Address::resolve(const std::string &host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo *list = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list) != 0)
    return {};
  std::vector<Address> addresses;
  for (const addrinfo *entry = list; entry; entry = entry->ai_next)
    addresses.push_back(addressOf(entry->ai_addr, entry->ai_addrlen));
  ::freeaddrinfo(list);
  return addresses;
}

Address Address::any(int port) {
  const int probe = ::socket(AF_INET6, SOCK_STREAM, 0);
  if (probe >= 0)
    ::close(probe);
  return resolve(probe >= 0 ? "::" : "0.0.0.0", port).at(0);
}

Address Address::local(std::string_view name) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return addressOf(&address, offsetof(sockaddr_un, sun_path) + 1 + length);
}

Socket::Socket(int number) : number(number) {
  if (!isOpen())
    return;
  // Sockets of the wrong family refuse these, and need none of them.
  setOption(number, SOL_SOCKET, SO_REUSEADDR, 1);
  setOption(number, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  setOption(number, IPPROTO_TCP, TCP_NODELAY, 1);
  // Send keep-alives: a connection may be idle for the whole run, and firewalls drop idle ones.
  setOption(number, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(number, IPPROTO_TCP, TCP_KEEPIDLE, 60);
}

Socket::~Socket() {
  const int cause = errno;
  if (isOpen())
    ::close(number);
  errno = cause;
}

Socket Socket::listen(const Address &address) {
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket.isOpen() || ::bind(socket.number, pointerTo(address), address.length) != 0 ||
      ::listen(socket.number, SOMAXCONN) != 0)
    return {};
  return socket;
}

Socket Socket::connect(const Address &address, double seconds) {
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket.isOpen())
    return {};
  if (::connect(socket.number, pointerTo(address), address.length) != 0) {
    if (errno != EINPROGRESS)
      return {};
    int cause = ETIMEDOUT;
    socklen_t length = sizeof cause;
    if (waitFor(socket.number, POLLOUT, seconds))
      ::getsockopt(socket.number, SOL_SOCKET, SO_ERROR, &cause, &length);
    errno = cause;
    if (cause != 0)
      return {};
  }
  ::fcntl(socket.number, F_SETFL, 0);
  return socket;
}

std::pair<Socket, Socket> Socket::pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw RunError("cannot make a socket: " + lastSystemError());
  return {Socket(ends[0]), Socket(ends[1])};
}

Socket Socket::accept() const { return Socket(::accept4(number, nullptr, nullptr, SOCK_CLOEXEC)); }

bool Socket::becomesReadable(double seconds) const { return waitFor(number, POLLIN, seconds); }

/// Calls `move(offset)` until all bytes are transferred. `move` returns what `send` and `recv` do.
template <typename Move>
static bool moveAll(int64_t bytes, const Move &move) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count > 0)
      done += count;
    else if (count == 0 || errno != EINTR)
      return false;
  }
  return true;
}

bool Socket::send(const void *data, int64_t bytes) const {
  return moveAll(bytes, [&](int64_t done) {
    return ::send(number, static_cast<const char *>(data) + done, bytes - done, MSG_NOSIGNAL);
  });
}

bool Socket::receive(void *data, int64_t bytes) const {
  return moveAll(bytes, [&](int64_t done) {
    return ::recv(number, static_cast<char *>(data) + done, bytes - done, 0);
  });
}

void Socket::offer(std::string_view bytes) const {
  ::send(number, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

int64_t Socket::receiveReady(void *data, int64_t maxBytes) const {
  const ssize_t count = ::recv(number, data, maxBytes, MSG_DONTWAIT);
  if (count > 0)
    return count;
  return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

} // namespace gptc
