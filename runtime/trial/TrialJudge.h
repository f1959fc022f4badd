// Checks and times the candidates of one trial, in this process.
#pragma once

#include "runtime/core/Trial.h"

namespace gptc {

/// Called before each candidate runs, with the candidate and its time limit in seconds. Called
/// again afterwards, with no candidate.
using TrialObserver = std::function<void(std::optional<int> candidate, double seconds)>;

/// The candidates in `knownFaults` are not run. Throws `RunError` if the fallback fails, or if a
/// candidate stops the device.
Verdict judgeTrial(Device &device, const Trial &trial, const Call &call, const TrialPolicy &policy,
                   std::map<int, std::string> knownFaults = {},
                   const TrialObserver &observer = nullptr);

} // namespace gptc
