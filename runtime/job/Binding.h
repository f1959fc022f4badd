// By default mpirun binds each rank to one core or one socket, however many are idle.
#pragma once

#include "support/Launcher.h"

namespace gptc {

/// Prints a warning if mpirun has left this rank less than its share of the machine's cores.
void warnOfBinding(const Launcher &launcher);

} // namespace gptc
