// Launchers may bind each rank to some of the machine's cores.
#pragma once

#include "support/system/Launcher.h"

namespace gptc {

/// The cores that this process can keep busy, if it is one of `neighbours` ranks on its machine.
/// Those that a launcher has bound it to are not divided again. At least 1.
int coresPerRank(int neighbours);
/// The same, among the neighbours that this process's launcher reports.
int coresOfThisRank();

/// Prints a warning if mpirun has left this rank less than its share of the machine's cores.
void warnOfBinding(const Launcher &launcher);

} // namespace gptc
