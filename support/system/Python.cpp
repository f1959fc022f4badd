#include "support/system/Python.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Argv.h"
#include "support/system/Files.h"

#include <csignal>
#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gptc {

namespace {

constexpr const char *interpreterVariable = "GPTC_PYTHON";
constexpr const char *packagesVariable = "GPTC_PYTHON_PACKAGES";
/// `python -m gptc_compiler` without the current folder on the path, where a user's json.py would
/// hide a library. PYTHONSAFEPATH does the same, and also for child processes, but only from 3.11.
constexpr const char *runPackage =
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module('gptc_compiler', run_name='__main__', alter_sys=True)";

/// The arguments and the environment of a call.
class PythonCommand {
public:
  PythonCommand(const char *command, std::string request, const std::string &need) : need(need) {
    const char *interpreter = std::getenv(interpreterVariable);
    const char *packages = std::getenv(packagesVariable), *others = std::getenv("PYTHONPATH");
    if (!interpreter || !packages)
      throw InputError(strFormat("{} needs gptc's Python package, which was not found; start this "
                                 "with the gptc command, on a machine that has Python 3",
                                 need));
    words = {interpreter, "-c", runPackage, command, std::move(request)};
    variables = {"PYTHONSAFEPATH=1", strFormat("PYTHONPATH={}{}{}", packages,
                                               others && *others ? ":" : "", others ? others : "")};
    for (char **variable = environ; *variable; ++variable)
      if (!std::string_view(*variable).starts_with("PYTHONPATH="))
        variables.emplace_back(*variable);
  }

  /// A `detached` child is out of reach of the terminal's signals.
  pid_t start(const Descriptor &input, const Descriptor &output, bool detached = false) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    // A rank blocks the stop signals, and its child must not inherit that.
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    ::posix_spawnattr_setflags(&attributes, detached ? POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID
                                                     : POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    const int error = ::posix_spawnp(&child, words[0].c_str(), &actions, &attributes,
                                     pointersTo(words).data(), pointersTo(variables).data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    errno = error;
    if (error != 0)
      fail();
    return child;
  }

  [[noreturn]] void become() {
    ::execvpe(words[0].c_str(), pointersTo(words).data(), pointersTo(variables).data());
    fail();
  }

private:
  [[noreturn]] void fail() const {
    throw InputError(strFormat("{} needs Python, but {} cannot be run: {}; set {} to a Python 3",
                               need, words[0], lastSystemError(), interpreterVariable));
  }

  const std::string &need;
  std::vector<std::string> words, variables;
};

/// Returns the wait status.
int waitForPython(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

} // namespace

void offerPython(const std::string &interpreter, const std::filesystem::path &packages) {
  ::setenv(interpreterVariable, interpreter.c_str(), 1);
  ::setenv(packagesVariable, packages.c_str(), 1);
}

std::optional<std::filesystem::path> findPythonPackage() {
  const char *packages = std::getenv(packagesVariable);
  return packages ? std::optional(std::filesystem::path(packages) / "gptc_compiler") : std::nullopt;
}

nlohmann::json callPython(const char *command, const nlohmann::json &request,
                          const std::string &need) {
  PythonCommand python(command, "-", need);
  const MemoryFile input(printJson(request), MemoryFile::Private), output("", MemoryFile::Private);
  const int status = waitForPython(python.start(input.descriptor, output.descriptor));
  const nlohmann::json reply = nlohmann::json::parse(readFile(output.path()), nullptr, false);
  if (reply.is_object() && reply.contains("error"))
    throw InputError(reply["error"].get<std::string>());
  if (status != 0 || !reply.is_object())
    throw RunError(strFormat("{} failed: Python ended with {} {}", need,
                             WIFEXITED(status) ? "status" : "signal",
                             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status)));
  return reply;
}

BackgroundPython::BackgroundPython(const char *command, const nlohmann::json &request,
                                   const std::string &need) {
  // Unlike a pipe, a socket can be written to without SIGPIPE if the child has died.
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw RunError(strFormat("{} failed: {}", need, lastSystemError()));
  input.emplace(ends[0]);
  const Descriptor theirs(ends[1]);
  const MemoryFile reply("", MemoryFile::Private);
  child = PythonCommand(command, printJson(request), need)
              .start(theirs, reply.descriptor, /*detached=*/true);
}

BackgroundPython::~BackgroundPython() {
  input.reset();
  waitForPython(child);
}

void BackgroundPython::tell(std::string_view text) const {
  ::send(input->get(), text.data(), text.size(), MSG_NOSIGNAL);
}

void becomePython(const char *command, const nlohmann::json &request, const std::string &need) {
  PythonCommand(command, printJson(request), need).become();
}

} // namespace gptc
