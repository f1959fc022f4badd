// A thread that ends the process when the job fails. The main thread cannot do that itself: it may
// be inside a collective that will never return.
#pragma once

#include "runtime/job/Rendezvous.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <poll.h>
#include <span>
#include <thread>

namespace gptc {

/// Allocates nothing while all is well.
class Watchdog {
public:
  /// How a job ends. If several endings are reported, the later enumerator wins, since it explains
  /// the earlier ones.
  enum class Ending : char { Done = 'a', Failed, BadInput, RankLost };

  /// Uses the links' control connections, which must outlive this.
  Watchdog(const Launcher &launcher, std::span<const Link> links, double timeoutSeconds);
  /// Waits for the job to end, so rank 0 must `announce` that it is done.
  ~Watchdog() { thread.join(); }

  void announce(Ending ending, const std::string &cause = {});

  /// Lets the device work for this long, besides the timeout, without finishing anything.
  void allowWork(double seconds) { workSeconds = seconds; }

  /// Adds `count` to the number of live `Job::Watch`es, and notes progress. Main thread only.
  void addWatches(int count) {
    watches.store(watches.load(relaxed) + count, relaxed);
    progress.store(progress.load(relaxed) + 1, relaxed);
  }

private:
  static constexpr std::memory_order relaxed = std::memory_order_relaxed;

  struct Notice {
    Ending ending;
    std::string cause;
  };
  struct Peer {
    const Link *link;
    double silence;
    std::string unread = {};
  };

  void run();
  void hear(Peer &peer, double elapsed);
  void checkProgress(double elapsed);
  void takeAnnouncement();
  void handleOwn(const Notice &notice);
  void propose(const Notice &notice, double delay);
  void tellPeers(const Notice &notice) const;
  void conclude();

  const int rank, localRank;
  const double timeout, beat;
  Socket alarmIn, alarmOut; ///< Lets `announce` wake the thread.

  std::atomic<int64_t> watches = 0, progress = 0;
  std::atomic<double> workSeconds = 0;
  std::mutex mutex;
  std::optional<Notice> announcement; ///< Guarded by `mutex`.

  // Only the watchdog thread uses the members below.
  std::vector<Peer> peers;
  std::vector<pollfd> watched; ///< The alarm, then the peers.
  int64_t progressSeen = 0;
  double stalled = 0;
  std::optional<Notice> verdict;
  double untilVerdict = 0;

  std::thread thread;
};

} // namespace gptc
