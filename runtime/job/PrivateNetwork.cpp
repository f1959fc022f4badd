// An unprivileged process can create a network namespace only inside a new user namespace.
#include "runtime/job/PrivateNetwork.h"

#include "support/base/Format.h"
#include "support/system/Files.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gptc {

static bool writeSetting(const char *path, const std::string &text) {
  const Descriptor file(::open(path, O_WRONLY | O_CLOEXEC));
  return ::write(file.get(), text.data(), text.size()) == std::ssize(text);
}

/// Enters new user and network namespaces, keeping the user and group ids. Fails for root, which
/// would lose its access to other users' files.
static bool enterAsUser() {
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  return user != 0 && ::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
         writeSetting("/proc/self/setgroups", "deny") &&
         writeSetting("/proc/self/uid_map", strFormat("{} {} 1", user, user)) &&
         writeSetting("/proc/self/gid_map", strFormat("{} {} 1", group, group));
}

bool enterPrivateNetwork() {
  if (::unshare(CLONE_NEWNET) != 0 && !enterAsUser())
    return false;
  const Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{};
  std::string_view("lo").copy(loopback.ifr_name, IFNAMSIZ);
  loopback.ifr_flags = IFF_UP;
  return ::ioctl(socket.get(), SIOCSIFFLAGS, &loopback) == 0;
}

bool canEnterPrivateNetwork() {
  const pid_t probe = ::fork();
  if (probe == 0)
    ::_exit(enterPrivateNetwork() ? 0 : 1);
  int status = 1;
  return probe > 0 && ::waitpid(probe, &status, 0) == probe && status == 0;
}

} // namespace gptc
