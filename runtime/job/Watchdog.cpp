// Rank 0 and each other rank exchange heartbeats. A rank reports its failure to rank 0, which picks
// one cause for the job and sends it to all, so that every rank exits with the same status.
//
// A message is an `Ending`, a cause and a zero byte. A heartbeat is the zero byte alone.
#include "runtime/job/Watchdog.h"

#include "support/base/Format.h"
#include "support/base/Stopwatch.h"

#include <algorithm>
#include <unistd.h>

namespace gptc {

/// One failure triggers others, and their reports race. Wait this long for the original report.
static constexpr double settlingSeconds = 0.1;
/// How long rank 0 waits for an error of its own after another rank reports one. Most errors hit
/// every rank, and rank 0's message is then preferred, since it need not name a rank.
static constexpr double firstRankSeconds = 1;

Watchdog::Watchdog(const Launcher &launcher, std::span<const Link> links, double timeoutSeconds)
    : rank(launcher.rank), localRank(launcher.localRank), timeout(timeoutSeconds),
      beat(std::min(1.0, timeoutSeconds / 10)) {
  std::tie(alarmIn, alarmOut) = Socket::pair();
  // Rank 0 sends no heartbeats until the rendezvous is over. The other ranks allow it three extra
  // heartbeat intervals, so that it can report which ranks were missing.
  for (const Link &link : links)
    if (link.isOpen())
      peers.push_back({&link, rank == 0 ? 0 : -3 * beat});
  watched.push_back({alarmOut.descriptor(), POLLIN, 0});
  for (const Peer &peer : peers)
    watched.push_back({peer.link->control.descriptor(), POLLIN, 0});
  thread = std::thread(&Watchdog::run, this);
}

void Watchdog::announce(Ending ending, const std::string &cause) {
  const std::lock_guard lock(mutex);
  announcement = {ending, cause};
  alarmIn.offer("!");
}

void Watchdog::run() {
  Stopwatch pass;
  for (double untilBeat = 0; !verdict || untilVerdict > 0;) {
    if (untilBeat <= 0) {
      for (const Peer &peer : peers)
        peer.link->control.offer({"\0", 1});
      untilBeat = beat;
    }
    // Once there is a verdict, poll only the alarm: a closed connection is always ready.
    if (verdict)
      ::poll(watched.data(), 1, pollMilliseconds(std::min(untilVerdict, settlingSeconds)));
    else
      ::poll(watched.data(), watched.size(), pollMilliseconds(untilBeat));
    // Cap the elapsed time, so that suspending and resuming the job does not cause a timeout.
    const double elapsed = std::min(std::exchange(pass, {}).seconds(), 2 * beat);
    untilBeat -= elapsed;
    untilVerdict -= elapsed;

    takeAnnouncement();
    for (Peer &peer : peers)
      hear(peer, elapsed);
    checkProgress(elapsed);
  }
  conclude();
}

void Watchdog::hear(Peer &peer, double elapsed) {
  char bytes[4096];
  const int64_t count = peer.link->control.receiveReady(bytes, sizeof bytes);
  peer.silence = count > 0 ? 0 : peer.silence + elapsed;
  if (count < 0)
    propose({Ending::RankLost,
             strFormat("rank {} has gone: it was killed, or it crashed, or its connection broke",
                       peer.link->rank)},
            settlingSeconds);
  else if (peer.silence >= timeout)
    propose(
        {Ending::RankLost, strFormat("rank {} has been silent for {} ('parallel.timeout_seconds'): "
                                     "it is stopped, or cannot be reached",
                                     peer.link->rank, formatDuration(timeout))},
        0);

  for (const char byte : std::span(bytes, std::max<int64_t>(count, 0))) {
    if (byte != 0) {
      peer.unread += byte;
    } else if (!peer.unread.empty()) {
      const auto ending = static_cast<Ending>(peer.unread.front());
      const std::string cause = std::exchange(peer.unread, {}).substr(1);
      if (rank == 0)
        propose({ending, strFormat("rank {}: {}", peer.link->rank, cause)}, firstRankSeconds);
      else
        propose({ending, cause}, 0);
    }
  }
}

void Watchdog::checkProgress(double elapsed) {
  const int64_t latest = progress.load(relaxed);
  const bool moved = std::exchange(progressSeen, latest) != latest;
  stalled = moved || watches.load(relaxed) == 0 ? 0 : stalled + elapsed;
  // Wait three heartbeats longer than the timeout. A silent rank stalls the others at the same
  // moment, and its silence is the better explanation.
  if (stalled < timeout + workSeconds + 3 * beat)
    return;
  stalled = 0;
  handleOwn(
      {Ending::Failed, strFormat("the device has finished nothing for {}, though every rank is "
                                 "alive: a collective is stuck, or a rank is far behind; if the "
                                 "work does take so long, raise 'parallel.timeout_seconds'",
                                 formatDuration(timeout + workSeconds))});
}

void Watchdog::takeAnnouncement() {
  const std::lock_guard lock(mutex);
  if (!announcement)
    return;
  char alarm = 0;
  alarmOut.receiveReady(&alarm, 1);
  handleOwn(*std::exchange(announcement, std::nullopt));
}

void Watchdog::handleOwn(const Notice &notice) {
  if (rank != 0)
    return tellPeers(notice);
  if (verdict && verdict->ending == notice.ending)
    verdict->cause = notice.cause;
  propose(notice, notice.ending == Ending::Done ? 0 : settlingSeconds);
}

void Watchdog::propose(const Notice &notice, double delay) {
  untilVerdict = verdict ? std::min(untilVerdict, delay) : delay;
  if (!verdict || notice.ending > verdict->ending)
    verdict = notice;
}

void Watchdog::tellPeers(const Notice &notice) const {
  constexpr size_t fitsAnyBuffer = 4000;
  const std::string message = strFormat("{}{}{}", static_cast<char>(notice.ending),
                                        notice.cause.substr(0, fitsAnyBuffer), '\0');
  for (const Peer &peer : peers)
    peer.link->control.offer(message);
}

void Watchdog::conclude() {
  // A failure is printed once per machine, since each machine may have its own log. Bad input is
  // printed only by rank 0. Every rank prints a lost rank, since the lost one may be the rank that
  // would have printed it.
  const Ending ending = verdict->ending;
  if (ending == Ending::RankLost || (ending == Ending::Failed && localRank == 0) ||
      (ending == Ending::BadInput && rank == 0)) {
    // The escape code erases a progress bar. Avoid stdio: the main thread may hold its locks.
    const std::string line =
        strFormat("{}error: {}\n", ::isatty(STDERR_FILENO) ? "\r\x1b[K" : "", verdict->cause);
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, line.data(), line.size());
  }
  // Tell the other ranks only after printing: a launcher may kill every rank as soon as one exits.
  if (rank == 0)
    tellPeers(*verdict);
  if (ending != Ending::Done)
    ::_exit(ending == Ending::BadInput ? 2 : 1);
}

} // namespace gptc
