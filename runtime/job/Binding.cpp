// The binding is not undone, since the user may have asked for it.
#include "runtime/job/Binding.h"

#include "support/Format.h"
#include "support/Machine.h"

#include <cstdio>
#include <cstring>
#include <sched.h>

namespace gptc {

/// Asking for every core gives those that the control group allows.
static int coresWithoutBinding() {
  cpu_set_t bound, all;
  if (::sched_getaffinity(0, sizeof bound, &bound) != 0)
    return usableCores();
  std::memset(&all, 0xFF, sizeof all);
  ::sched_setaffinity(0, sizeof all, &all);
  const int cores = usableCores();
  ::sched_setaffinity(0, sizeof bound, &bound);
  return cores;
}

void warnOfBinding(const Launcher &launcher) {
  if (launcher.kind != Launcher::Kind::OpenMpi)
    return;
  const int share = coresWithoutBinding() / launcher.localSize.value_or(launcher.size);
  if (const int cores = usableCores(); cores < share)
    std::fprintf(stderr,
                 "warning: mpirun has bound this rank to %s, where it could have %d, which is"
                 " slower; give mpirun --bind-to none\n",
                 formatCount(cores, "core").c_str(), share);
}

} // namespace gptc
