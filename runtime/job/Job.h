// This process's rank within a job, and small host-to-host messages between the ranks.
#pragma once

#include <cstdint>

namespace gptc {

/// If another rank fails or falls silent, the process prints why and exits, wherever it is.
class Job {
public:
  /// Scope guard for work that may wait for other ranks' devices. The job fails if a `Watch` exists
  /// and none is created or destroyed for `parallel.timeout_seconds`. Messages between hosts need
  /// no `Watch`: they may wait indefinitely for a rank that is alive.
  class Watch {
  public:
    explicit Watch(Job &job) : job(job) { job.addWatches(1); }
    Watch(const Watch &) = delete;
    Watch &operator=(const Watch &) = delete;
    ~Watch() { job.addWatches(-1); }

  private:
    Job &job;
  };

  virtual ~Job() = default;

  /// The job of a program that has one device.
  static Job &alone();

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// This rank's index among the ranks on this machine.
  virtual int localRank() const = 0;

  /// Every rank calls this, and gets the bytes of rank 0.
  virtual void broadcast(void *data, int64_t bytes) = 0;
  /// Rank 0 calls `receive` for each `sendToRoot` of another rank, in order, with the same size.
  virtual void sendToRoot(const void *data, int64_t bytes) = 0;
  virtual void receive(int rank, void *data, int64_t bytes) = 0;

  /// Every rank calls this. On rank 0, calls `visit(rank, value)` for each rank in order.
  template <typename Value, typename Visit>
  void collect(const Value &own, const Visit &visit) {
    if (rank() != 0)
      return sendToRoot(&own, sizeof own);
    visit(0, own);
    for (int other = 1; other < size(); ++other) {
      Value theirs = own;
      receive(other, &theirs, sizeof theirs);
      visit(other, theirs);
    }
  }

  /// Returns once every rank has called it.
  void barrier() {
    char token = 0;
    collect(token, [](int, char) {});
    broadcast(&token, 1);
  }

private:
  virtual void addWatches(int /*count*/) {}
};

} // namespace gptc
