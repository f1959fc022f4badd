#include "runtime/job/OutputRelay.h"

#include "support/base/Error.h"
#include "support/system/Files.h"

#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gptc {

OutputRelay::OutputRelay() {
  if (struct stat output{};
      ::isatty(STDOUT_FILENO) || ::fstat(STDOUT_FILENO, &output) != 0 || S_ISFIFO(output.st_mode))
    return;
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0)
    throw RunError("cannot make a pipe for the ranks' output: " + lastSystemError());
  reading = ends[0];
  writing = ends[1];
}

OutputRelay::~OutputRelay() {
  if (copier.joinable())
    copier.join();
  for (const int end : {reading, writing})
    if (end >= 0)
      ::close(end);
}

void OutputRelay::connect() const {
  if (writing >= 0)
    ::dup2(writing, STDOUT_FILENO);
}

void OutputRelay::start() {
  if (writing < 0)
    return;
  ::close(writing);
  writing = -1;
  copier = std::thread([this] {
    char bytes[4096];
    for (ssize_t count = 0; (count = ::read(reading, bytes, sizeof bytes)) > 0;) {
      std::fwrite(bytes, 1, count, stdout);
      std::fflush(stdout);
    }
  });
}

} // namespace gptc
