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

  /// None if the name is unknown.
  static std::vector<Address> resolve(const std::string &host, int port);
  /// Every interface of this machine.
  static Address any(int port);
  /// A Unix socket that has no file, and so leaves none behind.
  static Address local(std::string_view name);
};

/// A call that fails leaves the cause in `errno`, and if it makes a socket, gives a closed one.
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

  /// Both wait for all the bytes, and are false if the connection ends first.
  bool send(const void *data, int64_t bytes) const;
  bool receive(void *data, int64_t bytes) const;

  /// Sends what fits in the system's buffer.
  void offer(std::string_view bytes) const;
  /// The number of bytes that were there, or -1 if the connection has ended.
  int64_t receiveReady(void *data, int64_t mostBytes) const;

private:
  explicit Socket(int number);

  int number = -1;
};

/// For `poll`, which takes a negative time to mean no limit.
int pollMilliseconds(double seconds);

} // namespace gptc
