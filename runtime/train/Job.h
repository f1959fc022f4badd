// This process's place among a job's ranks, and small messages between their hosts.
#pragma once

#include <cstdint>

namespace gptc {

/// Every call that waits throws `RunError` if another rank fails or falls silent.
class Job {
public:
  virtual ~Job() = default;

  /// The job of a program that has one device.
  static Job &alone();

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Among the ranks on this machine.
  virtual int localRank() const = 0;

  /// Every rank calls this, and gets the bytes of rank 0.
  virtual void broadcast(void *data, int64_t bytes) = 0;
  /// Rank 0 calls `receive` for each `sendToFirst` of another rank, in order, with the same size.
  virtual void sendToFirst(const void *data, int64_t bytes) = 0;
  virtual void receive(int rank, void *data, int64_t bytes) = 0;
};

} // namespace gptc
