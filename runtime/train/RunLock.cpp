// The lock is on a file, since NFS cannot lock a folder. The file names its holder.
#include "runtime/train/RunLock.h"

#include "runtime/job/Broadcasts.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"
#include "support/weights/RunFolder.h"

#include <cerrno>
#include <fcntl.h>
#include <random>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

static bool holdsWithin(double seconds, const std::function<bool()> &condition) {
  for (const Stopwatch waited; !condition();) {
    if (waited.seconds() > seconds)
      return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return true;
}

RunLock::RunLock(Job &job, const fs::path &run, double patienceSeconds)
    : path(run / runFiles::lock) {
  holder = broadcastList(job, job.rank() == 0 ? take(run) : "");
  // A network file system may remember for a minute that a file was absent.
  if (job.rank() != 0 && !holdsWithin(std::min(patienceSeconds, 90.0),
                                      [&] { return isPresent(path) && readFile(path) == holder; }))
    throw InputError(strFormat("this machine does not see rank 0's {}; each rank writes its part "
                               "of a checkpoint, so give --out a folder that all share",
                               run));
}

void RunLock::requireHeld() const {
  if (file && isPresent(path) && readFile(path) != holder)
    throw RunError(strFormat(
        "another job has taken {}, so this one stops without saving; run one job at a time",
        path.parent_path()));
}

bool RunLock::wasTaken(const fs::path &run) {
  std::error_code error;
  return fs::is_regular_file(run / runFiles::lock, error) &&
         MappedFile(run / runFiles::lock).bytes().starts_with("process ");
}

std::string RunLock::take(const fs::path &run) {
  const auto refuse = [&] {
    throw InputError(strFormat("{} cannot be used as a run's folder: {}; give --out another folder",
                               run, lastSystemError()));
  };
  std::error_code error;
  fs::create_directories(run, error);
  errno = error.value();
  if (error || file.emplace(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)).get() < 0)
    refuse();

  // The ranks of a job that has just been killed take a moment to exit and release the lock.
  constexpr double partingSeconds = 2;
  if (!holdsWithin(partingSeconds, [&] {
        return ::flock(file->get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
      })) {
    const std::string other = readFile(path);
    throw InputError(
        strFormat("{} is in use by another job ({}); wait for it, or give --out another folder",
                  run, other.substr(0, other.find('\n'))));
  }

  char host[256] = {};
  ::gethostname(host, sizeof host - 1);
  holder = strFormat("process {} on {}\n{}\n", ::getpid(), host, std::random_device()());
  if (::pwrite(file->get(), holder.data(), holder.size(), 0) != std::ssize(holder) ||
      ::ftruncate(file->get(), std::ssize(holder)) != 0 || ::fsync(file->get()) != 0)
    throw RunError(strFormat("cannot write {}: {}", path, lastSystemError()));
  return holder;
}

} // namespace gptc
