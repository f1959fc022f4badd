// This process's place among a job's ranks, and small messages between their hosts.
#pragma once

#include <cstdint>

namespace gptc {

/// If another rank fails or falls silent, the process prints why and exits, wherever it is.
class Job {
public:
  /// Marks work that may wait for other ranks' devices. If one exists, and none begins or ends for
  /// `parallel.timeout_seconds`, the job fails. Messages between hosts need none: they may wait for
  /// a living rank as long as it takes.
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
  /// Among the ranks on this machine.
  virtual int localRank() const = 0;

  /// Every rank calls this, and gets the bytes of rank 0.
  virtual void broadcast(void *data, int64_t bytes) = 0;
  /// Rank 0 calls `receive` for each `sendToFirst` of another rank, in order, with the same size.
  virtual void sendToFirst(const void *data, int64_t bytes) = 0;
  virtual void receive(int rank, void *data, int64_t bytes) = 0;

  /// Returns once every rank has called it.
  void barrier() {
    char token = 0;
    if (rank() != 0)
      sendToFirst(&token, 1);
    for (int other = 1; rank() == 0 && other < size(); ++other)
      receive(other, &token, 1);
    broadcast(&token, 1);
  }

private:
  virtual void addWatches(int /*count*/) {}
};

} // namespace gptc
