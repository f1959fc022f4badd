// Sends and receives block without a timeout, since the watchdog ends the process if a peer fails.
#include "runtime/job/ConnectedJob.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <unistd.h>

namespace gptc {

using enum Watchdog::Ending;

ConnectedJob::ConnectedJob(const Launcher &launcher, double timeoutSeconds)
    : launcher(launcher), links(meet(launcher, timeoutSeconds)),
      watchdog(launcher, links, timeoutSeconds) {
  constexpr size_t maxNamed = 16;
  std::vector<std::string> missing;
  for (const Link &link : links)
    if (!link.isOpen() && missing.size() <= maxNamed)
      missing.push_back(missing.size() < maxNamed ? std::to_string(link.rank) : "more");
  if (!missing.empty())
    fail(Failed, strFormat("{}{} did not join the job within {} ('parallel.timeout_seconds')",
                           missing.size() > 1 ? "ranks " : "rank ", join(missing, ", "),
                           formatDuration(timeoutSeconds)));
}

ConnectedJob::~ConnectedJob() {
  // The watchdogs stop last, when rank 0 announces `Done`, so that no rank's normal exit is
  // mistaken for a failure.
  barrier();
  if (rank() == 0)
    watchdog.announce(Done);
}

void ConnectedJob::guard(const std::function<void()> &work) {
  try {
    work();
  } catch (const InputError &error) {
    fail(BadInput, error.what());
  } catch (const std::bad_alloc &) {
    fail(Failed, "out of memory");
  } catch (const std::exception &error) {
    fail(Failed, error.what());
  }
}

void ConnectedJob::broadcast(void *data, int64_t bytes) {
  for (const Link &link : links)
    requireSuccess(rank() == 0 ? link.data.send(data, bytes) : link.data.receive(data, bytes),
                   link);
}

void ConnectedJob::sendToRoot(const void *data, int64_t bytes) {
  requireSuccess(links.front().data.send(data, bytes), links.front());
}

void ConnectedJob::receive(int rank, void *data, int64_t bytes) {
  const Link &link = links.at(rank - 1);
  requireSuccess(link.data.receive(data, bytes), link);
}

void ConnectedJob::requireSuccess(bool moved, const Link &link) {
  if (!moved)
    fail(Failed, strFormat("the connection to rank {} broke", link.rank));
}

void ConnectedJob::fail(Watchdog::Ending ending, const std::string &cause) {
  watchdog.announce(ending, cause);
  while (true)
    ::pause();
}

} // namespace gptc
