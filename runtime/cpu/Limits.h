// Measures the machine's peak rates. A CPU reports neither its FMA units nor its clock under load.
#pragma once

#include "support/contract/Floor.h"

namespace gptc::cpu {

class Threads;

/// Runs independent multiply-adds at the generated code's vector width, and returns the FLOP count.
using FmaLoop = int64_t (*)(int64_t rounds);

/// Takes about a third of a second for each rate, and temporarily allocates 256 MiB.
Limits measureLimits(Threads &threads, FmaLoop fmas);

} // namespace gptc::cpu
