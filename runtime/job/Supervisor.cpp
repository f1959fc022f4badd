// Signals stay blocked, and are taken one at a time, so there are no handlers and no races.
#include "runtime/job/Supervisor.h"

#include "runtime/train/Stopwatch.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"

#include <cstring>
#include <optional>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gptc {

Supervisor::Supervisor() {
  sigemptyset(&awaited);
  std::signal(SIGCHLD, SIG_DFL);
  sigaddset(&awaited, SIGCHLD);
  // A signal that was ignored, as under nohup, stays so.
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    if (struct sigaction action{};
        ::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&awaited, number);
  ::sigprocmask(SIG_BLOCK, &awaited, &original);
  // Orphans of a launcher become children, and so can be waited for.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void Supervisor::start(const Child &child) {
  const pid_t parent = ::getpid(), id = ::fork();
  if (id < 0)
    throw RunError(concat("cannot start ", child.name, ": ", lastSystemError()));
  if (id > 0) {
    children.emplace(id, child);
    return;
  }
  ::_exit(runGuarded([&]() -> int {
    child.prepare();
    ::prctl(PR_SET_PDEATHSIG, child.isLauncher ? SIGTERM : SIGKILL);
    if (::getppid() != parent)
      return 1;
    // A terminal signals the whole group, and mpirun skips its tidying up if it is asked twice.
    sigaddset(&original, SIGINT);
    sigaddset(&original, SIGHUP);
    ::sigprocmask(SIG_SETMASK, &original, nullptr);
    std::vector<char *> words;
    words.reserve(child.command.size() + 1);
    for (const std::string &word : child.command)
      words.push_back(const_cast<char *>(word.c_str()));
    words.push_back(nullptr);
    ::execvp(words.front(), words.data());
    throw RunError(concat("cannot run ", words.front(), ": ", lastSystemError()));
  }));
}

int Supervisor::wait() {
  // Ranks that have met end each other, with the cause. One that is stopped, or has not met the
  // others yet, needs help.
  constexpr double patienceSeconds = 1, launcherSeconds = 5;
  constexpr timespec tick{0, 100'000'000};
  std::optional<Stopwatch> ending;
  while (reap()) {
    if (exitStatus != 0 && !ending)
      ending.emplace();
    if (ending && ending->seconds() > (interruption ? launcherSeconds : patienceSeconds))
      endChildren(false);
    const int number = ::sigtimedwait(&awaited, nullptr, ending ? &tick : nullptr);
    if (number > 0 && number != SIGCHLD) {
      endChildren(!interruption);
      interruption = number;
      ending.emplace();
    }
  }
  ::sigprocmask(SIG_SETMASK, &original, nullptr);
  if (interruption)
    std::raise(interruption);
  return exitStatus;
}

bool Supervisor::reap() {
  int status = 0;
  pid_t id = 0;
  while ((id = ::waitpid(-1, &status, WNOHANG)) > 0)
    if (const auto ended = children.extract(id))
      noteEnd(ended.mapped(), status);
  return id == 0;
}

void Supervisor::noteEnd(const Child &child, int status) {
  if (status == 0 || exitStatus != 0 || interruption)
    return;
  // A launcher passes on a rank's signal as a shell does.
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  const int number = WIFSIGNALED(status) ? WTERMSIG(status) : code - 128;
  exitStatus = code == 2 ? 2 : 1;
  if (number > 0 && number < NSIG)
    std::fprintf(stderr, "error: %s was ended by signal %d (%s)\n",
                 WIFSIGNALED(status) ? child.name.c_str() : "a rank", number, ::strsignal(number));
  else if (code > 2)
    std::fprintf(stderr, "error: %s exited with status %d\n", child.name.c_str(), code);
}

void Supervisor::endChildren(bool gently) const {
  for (const auto &[id, child] : children)
    ::kill(id, gently && child.isLauncher ? SIGTERM : SIGKILL);
}

} // namespace gptc
