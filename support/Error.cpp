// Turns exceptions into messages and exit statuses.
#include "support/Error.h"

#include <cstdio>
#include <new>

namespace gptc {

static int report(const char *message, int status) {
  std::fflush(stdout); // Keeps the order when both streams go to one file.
  std::fprintf(stderr, "error: %s\n", message);
  return status;
}

int runGuarded(const std::function<int()> &body) {
  try {
    return body();
  } catch (const InputError &error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc &) {
    return report("out of memory", 1);
  } catch (const std::exception &error) {
    return report(error.what(), 1);
  }
}

} // namespace gptc
