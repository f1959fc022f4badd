// A launcher's CPU binding is never undone, since the user may have asked for it.
#include "support/system/Binding.h"

#include "support/base/Format.h"
#include "support/system/Machine.h"

#include <algorithm>
#include <cstdio>

namespace gptc {

static bool mpirunBinds() { return environmentText("OMPI_MCA_orte_bound_at_launch").has_value(); }

int coresPerRank(int neighbours) {
  const std::optional<Launcher> launcher = findLauncher();
  const bool bound = mpirunBinds() || (launcher && launcher->kind == Launcher::Kind::Slurm);
  const int shared = bound ? coresWithoutBinding() : usableCores();
  return std::clamp(shared / neighbours, 1, usableCores());
}

int coresOfThisRank() {
  const std::optional<Launcher> launcher = findLauncher();
  return coresPerRank(launcher ? launcher->localSize.value_or(1) : 1);
}

void warnOfBinding(const Launcher &launcher) {
  if (!mpirunBinds())
    return;
  const int share = coresWithoutBinding() / launcher.localSize.value_or(launcher.size);
  if (const int cores = usableCores(); cores < share)
    printTo(stderr,
            "warning: mpirun has bound this rank to {}, where it could have {}, which is slower; "
            "give mpirun --bind-to none\n",
            formatCount(cores, "core"), share);
}

} // namespace gptc
