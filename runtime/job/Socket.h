// Stream sockets, over TCP or within the machine.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <sys/socket.h>
#include <utility>
#include <vector>

namespace gptc {

struct Address {
  sockaddr_storage storage{};
  socklen_t length = 0;

  /// Returns no addresses if the name is unknown.
  static std::vector<Address> resolve(const std::string &host, int port);
  /// Every interface of this machine.
  static Address any(int port);
  /// An abstract Unix socket, which leaves no file behind.
  static Address local(std::string_view name);
};

/// A call that fails leaves the cause in `errno`. If it returns a socket, that socket is closed.
class Socket {
public:
  Socket() = default;
  Socket(Socket &&other) noexcept : number(std::exchange(other.number, -1)) {}
  Socket &operator=(Socket other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Socket();

  static Socket listen(const Address &address);
  static Socket connect(const Address &address, double seconds);
  /// Two ends of one connection. Throws `RunError`.
  static std::pair<Socket, Socket> pair();
  /// Does not wait.
  Socket accept() const;

  bool isOpen() const { return number >= 0; }
  int descriptor() const { return number; }
  bool becomesReadable(double seconds) const;

  /// `send` and `receive` wait for all the bytes, and return false if the connection ends first.
  bool send(const void *data, int64_t bytes) const;
  bool receive(void *data, int64_t bytes) const;

  /// Sends as much as fits in the system's buffer, without waiting.
  void offer(std::string_view bytes) const;
  /// Reads the available bytes without waiting. Returns their count, or -1 if the connection ended.
  int64_t receiveReady(void *data, int64_t maxBytes) const;

private:
  explicit Socket(int number);

  int number = -1;
};

/// Converts a timeout for `poll`. The result is never negative, which would mean no limit.
int pollMilliseconds(double seconds);

} // namespace gptc
