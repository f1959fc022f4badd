// A job of several processes, each connected to rank 0.
#pragma once

#include "runtime/job/Job.h"
#include "runtime/job/Watchdog.h"

#include <functional>

namespace gptc {

class ConnectedJob final : public Job {
public:
  /// Performs the rendezvous with the other ranks. Throws `InputError` and `RunError` if the
  /// rendezvous with rank 0 fails.
  ConnectedJob(const Launcher &launcher, double timeoutSeconds);
  /// Waits until every rank is done.
  ~ConnectedJob() override;

  /// Runs `work`. If it throws, every rank exits with the status that `runGuarded` would give.
  /// Objects outside `work` are then not destroyed, which matters for destructors that would wait
  /// for collectives that cannot finish.
  void guard(const std::function<void()> &work);

  void allowWork(double seconds) { watchdog.allowWork(seconds); }

  int rank() const override { return launcher.rank; }
  int size() const override { return launcher.size; }
  int localRank() const override { return launcher.localRank; }
  void broadcast(void *data, int64_t bytes) override;
  void sendToRoot(const void *data, int64_t bytes) override;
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
