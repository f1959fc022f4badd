// A job of several processes, each connected to rank 0.
#pragma once

#include "runtime/job/Job.h"
#include "runtime/job/Watchdog.h"

#include <functional>

namespace gptc {

class ConnectedJob final : public Job {
public:
  /// Meets the other ranks. Throws `InputError` and `RunError` if rank 0 cannot be met.
  ConnectedJob(const Launcher &launcher, double timeoutSeconds);
  /// Waits until every rank is done.
  ~ConnectedJob() override;

  /// If `work` throws, every rank exits, as `runGuarded` would have it. Nothing outside `work` is
  /// destroyed then, which matters for what would wait for collectives that cannot finish.
  void guard(const std::function<void()> &work);

  int rank() const override { return launcher.rank; }
  int size() const override { return launcher.size; }
  int localRank() const override { return launcher.localRank; }
  void broadcast(void *data, int64_t bytes) override;
  void sendToFirst(const void *data, int64_t bytes) override;
  void receive(int rank, void *data, int64_t bytes) override;

private:
  void addWatches(int count) override { watchdog.addWatches(count); }
  void requireSuccess(bool moved, const Link &link);
  [[noreturn]] void fail(Watchdog::Ending ending, const std::string &cause);

  const Launcher launcher;
  const std::vector<Link> links;
  Watchdog watchdog;
};

} // namespace gptc
