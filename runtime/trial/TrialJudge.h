// Checks and times the candidates of one trial, in this process.
#pragma once

#include "runtime/core/Trial.h"

namespace gptc {

/// Told before each candidate runs, with the seconds that it may take; and afterwards, with none.
using TrialObserver = std::function<void(std::optional<int> candidate, double seconds)>;

/// The candidates in `knownFaults` are not run. Throws `RunError` if the fallback fails, or if a
/// candidate stops the device.
Verdict judgeTrial(Device &device, const Trial &trial, const Call &call, const TrialPolicy &policy,
                   std::map<int, std::string> knownFaults = {},
                   const TrialObserver &observer = nullptr);

} // namespace gptc
