// The start-up trial, which chooses among the implementations of a kernel. docs/internals/trial.md
// describes it. This file has what kernels offer to it, and what they are told.
#pragma once

#include "runtime/core/KernelChoices.h"
#include "runtime/core/Program.h"

#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace gptc {

/// Sums over some elements of a result. Each element gets a pseudo-random sign, so the difference
/// of two `signedSum`s is about the L2 distance between their elements.
struct Checksum {
  /// This many consecutive checksums cover one part of the result, and are compared together.
  static constexpr int group = 128;

  float signedSum, squares;
};

/// The ways to do one launch, at its real size and strides.
struct Trial {
  /// Throws, with the reason, if the candidate refuses the problem.
  using Candidate = std::function<std::unique_ptr<Kernel>()>;

  /// Everything that the list of candidates depends on, the GPU included.
  std::string problem;
  std::vector<Candidate> candidates; ///< Unless timing decides, the first that works is chosen.
  int fallback = 0;                  ///< The candidate that is trusted.
  /// Whether the fallback is no more trustworthy than the rest. Then, of three or more candidates,
  /// the one that most agree with takes its place.
  bool voted = false;
  double tolerance = 0;   ///< Of a result's distance from the fallback's, in relative L2.
  bool repeatable = true; ///< Whether a candidate must give the same bits every time.

  /// Queues the same random inputs on every call, and NaN in what the launch must overwrite.
  std::function<void()> fillOperands;
  /// Waits for the device, and returns each output's checksums.
  std::function<std::vector<std::vector<Checksum>>()> readChecksums;
};

/// A kernel with several implementations. Its `prepare` takes the one that `Device::trials` names,
/// or else the fallback.
class ChoosingKernel : public Kernel {
public:
  /// Nothing if there is no choice to make. The result refers to this kernel and to `call`.
  virtual std::optional<Trial> trialFor(const Call &call) = 0;
};

struct Verdict {
  enum class Basis { Preference, Timing, Saved };

  int choice = 0;
  Basis basis = Basis::Preference;
  std::map<int, std::string> faults; ///< Why a candidate cannot be used.
  std::map<int, double> seconds;     ///< Of each usable candidate, if timing decided.
};

/// Among a run's choices, this says that its trial stopped, and so that it took the fallback of
/// every problem that they do not name.
inline constexpr const char *untriedProblems = "every other problem";

struct TrialResults {
  std::map<std::string, Verdict> verdicts; ///< By `Trial::problem`.
  std::vector<std::string> notes;          ///< For the banner.
  KernelChoices choices;                   ///< Those that were saved before, updated.

  /// Null if the problem was not tried.
  const Verdict *find(const std::string &problem) const {
    const auto found = verdicts.find(problem);
    return found == verdicts.end() ? nullptr : &found->second;
  }
};

struct TrialPolicy {
  enum class Timing {
    Never,
    IfRemembered, ///< Only times that this machine keeps may decide, so that runs repeat.
    Always
  };

  Timing timing = Timing::Never;
  KernelChoices saved = {}; ///< These win, as long as they still work.
  /// How long a candidate may take to load and to plan, before it counts as hung.
  double patienceSeconds = 180;
};

} // namespace gptc
