// Launchers may bind each rank to some of the machine's cores.
#pragma once

#include "support/system/Launcher.h"

namespace gptc {

/// The number of cores for this process, if it is one of `neighbours` ranks on its machine. Cores
/// that a launcher has already bound it to are not divided again. At least 1.
int coresPerRank(int neighbours);
/// `coresPerRank` for the number of local ranks that this process's launcher reports.
int coresOfThisRank();

/// Prints a warning if mpirun has left this rank less than its share of the machine's cores.
void warnOfBinding(const Launcher &launcher);

} // namespace gptc
