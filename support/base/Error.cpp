// Turns exceptions into messages and exit statuses.
#include "support/base/Error.h"

#include "support/base/Format.h"

#include <cstdio>
#include <fcntl.h>
#include <new>
#include <unistd.h>

namespace gptc {

static int report(const char *message, int status) {
  std::fflush(stdout); // Keeps the order when both streams go to one file.
  printTo(stderr, "error: {}\n", message);
  return status;
}

/// Opens /dev/null on each closed standard stream. Otherwise the next file to be opened would take
/// that stream's descriptor, and receive its output.
static void openStandardStreams() {
  for (int number = 0; number <= STDERR_FILENO; ++number)
    if (::fcntl(number, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);
}

int runGuarded(const std::function<int()> &body) {
  openStandardStreams();
  try {
    const int status = body();
    if (std::fflush(stdout) != 0 || (std::ferror(stdout) && status == 0))
      return report("cannot write all of the standard output; check where it goes", 1);
    return status;
  } catch (const InputError &error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc &) {
    return report("out of memory", 1);
  } catch (const std::exception &error) {
    return report(error.what(), 1);
  }
}

} // namespace gptc
