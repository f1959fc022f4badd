// Sockets between the processes of an emulated job.
#pragma once

#include "support/system/Files.h"

#include <memory>
#include <span>
#include <vector>

namespace gptc::emulator {

/// A Unix socket whose file is unlinked at once, so that a killed process leaves nothing behind.
/// Others reach it through /proc, which unlike an abstract name works across network namespaces.
class Listener {
public:
  struct Address {
    int process, descriptor;
  };

  Listener();

  Address address() const;
  std::unique_ptr<Descriptor> accept() const;
  static std::unique_ptr<Descriptor> connect(Address address);

private:
  Descriptor socket, file;
};

/// A socket to each other rank. Calls sleep until they are done, and throw `Fault` if a rank that
/// they need has gone.
class Peers {
public:
  struct Swap {
    int rank;
    const void *sent;
    void *received;
  };

  /// Connects to every other rank. `first` is the address of rank 0's listener.
  Peers(int rank, int size, const Listener &own, Listener::Address first);

  int rank() const { return ownRank; }
  int size() const { return static_cast<int>(sockets.size()); }

  /// Trades `bytes` with each of these ranks at once. A swap with this rank itself is a copy.
  void exchange(std::span<const Swap> swaps, size_t bytes) const;

  struct Trade {
    int rank;
    std::span<const std::byte> sent;
    std::span<std::byte> received;
  };
  /// As `exchange`, with a size for each direction.
  void trade(std::span<const Trade> trades) const;

  /// All-gathers `value` from every rank.
  template <typename T>
  std::vector<T> gather(const T &value) const {
    std::vector<T> values(size());
    std::vector<Swap> swaps(size());
    for (int rank = 0; rank < size(); ++rank)
      swaps[rank] = {rank, &value, &values[rank]};
    exchange(swaps, sizeof(T));
    return values;
  }

private:
  int ownRank;
  std::vector<std::unique_ptr<Descriptor>> sockets;
};

} // namespace gptc::emulator
