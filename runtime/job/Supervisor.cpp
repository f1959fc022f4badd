// Signals stay blocked, and are taken one at a time, so there are no handlers and no races.
#include "runtime/job/Supervisor.h"

#include "runtime/job/StopSignals.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"
#include "support/system/Files.h"

#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace gptc {

Supervisor::Supervisor() {
  sigemptyset(&awaited);
  std::signal(SIGCHLD, SIG_DFL);
  sigaddset(&awaited, SIGCHLD);
  for (const int number : stopSignals)
    sigaddset(&awaited, number);
  // Under nohup, SIGHUP stays ignored.
  if (struct sigaction action{};
      ::sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
    sigaddset(&awaited, SIGHUP);
  ::sigprocmask(SIG_BLOCK, &awaited, &original);
  // Orphans of a launcher become children, and so can be waited for.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void Supervisor::start(const Child &child) {
  const pid_t parent = ::getpid(), id = ::fork();
  if (id < 0)
    throw RunError(strFormat("cannot start {}: {}", child.name, lastSystemError()));
  if (id > 0) {
    children.emplace(id, child);
    return;
  }
  ::_exit(runGuarded([&]() -> int {
    child.prepare();
    ::prctl(PR_SET_PDEATHSIG, child.isLauncher ? SIGHUP : SIGKILL);
    if (::getppid() != parent)
      return 1;
    // Block these signals in the child. They are often sent to the whole process group, and mpirun
    // would then kill its ranks before they could save.
    sigaddset(&original, SIGINT);
    if (child.isLauncher)
      for (const int number : {SIGTERM, SIGPIPE})
        sigaddset(&original, number);
    ::sigprocmask(SIG_SETMASK, &original, nullptr);
    std::vector<char *> words;
    words.reserve(child.command.size() + 1);
    for (const std::string &word : child.command)
      words.push_back(const_cast<char *>(word.c_str()));
    words.push_back(nullptr);
    ::execvp(words.front(), words.data());
    throw RunError(strFormat("cannot run {}: {}", words.front(), lastSystemError()));
  }));
}

int Supervisor::wait() {
  // After the rendezvous, a failure makes all ranks exit by themselves and report the cause. A rank
  // that is suspended, or has not finished the rendezvous, must be killed after a grace period.
  constexpr double patienceSeconds = 1, launcherSeconds = 5, reminderSeconds = 1;
  constexpr timespec tick{0, 100'000'000};
  std::optional<Stopwatch> ending;
  Stopwatch sinceRequest, sinceReminder;
  while (reap()) {
    if ((exitStatus != 0 || interruption) && !ending)
      ending.emplace();
    if (ending && ending->seconds() > (interruption ? launcherSeconds : patienceSeconds))
      signalChildren(SIGKILL, SIGKILL);
    const int number = ::sigtimedwait(&awaited, nullptr, ending || request ? &tick : nullptr);
    if (number == SIGHUP ||
        (number == SIGINT && request == SIGINT && sinceRequest.seconds() > echoSeconds)) {
      signalChildren(interruption ? SIGKILL : SIGHUP, SIGKILL);
      interruption = number;
      continue;
    }
    const bool asked = number > 0 && number != SIGCHLD;
    if (asked && std::exchange(request, number) != number)
      sinceRequest = {};
    // Repeat the request periodically: a launcher may not have started all its ranks yet.
    if (asked || (request && sinceReminder.seconds() > reminderSeconds)) {
      askRanksToStop();
      sinceReminder = {};
    }
  }
  if (interruption) {
    std::signal(interruption, SIG_DFL);
    std::raise(interruption);
    ::sigprocmask(SIG_SETMASK, &original, nullptr);
  }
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
  // Like a shell, a launcher reports a rank's fatal signal as exit status 128 + the signal.
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  const int number = WIFSIGNALED(status) ? WTERMSIG(status) : code - 128;
  exitStatus = code == 2 || code == stoppedStatus ? code : 1;
  if (request && (number == SIGUSR1 || number == request))
    interruption = request; // The ranks had not begun to train.
  else if (number > 0 && number < NSIG)
    printTo(stderr, "error: {} was ended by signal {} ({})\n",
            WIFSIGNALED(status) ? child.name.c_str() : "a rank", number, ::strsignal(number));
  else if (code != exitStatus)
    printTo(stderr, "error: {} exited with status {}\n", child.name, code);
}

void Supervisor::askRanksToStop() const {
  // Signal mpirun's ranks directly. mpirun would forward the signal, but prints a line each time.
  const auto isLauncher = [&](pid_t id) {
    return children.contains(id) && children.at(id).isLauncher;
  };
  for (const std::filesystem::path &process : listFolder("/proc")) {
    std::string status;
    std::getline(std::ifstream(process / "stat"), status, '\0');
    std::istringstream afterName(status.substr(status.rfind(')') + 1));
    char state = 0;
    pid_t id = 0, parent = 0;
    if (std::istringstream(process.filename()) >> id && afterName >> state >> parent &&
        isLauncher(parent))
      ::kill(id, SIGUSR1);
  }
  signalChildren(0, SIGUSR1);
}

void Supervisor::signalChildren(int launcherSignal, int rankSignal) const {
  for (const auto &[id, child] : children)
    ::kill(id, child.isLauncher ? launcherSignal : rankSignal);
}

} // namespace gptc
