// The start-up trial, which chooses among the implementations of a kernel. docs/internals/trial.md
// describes it. This file declares the candidates that kernels offer and the verdicts that they
// get.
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

/// The candidate implementations of one launch, at its real size and strides.
struct Trial {
  /// Makes the candidate's kernel. Throws, with the reason, if it does not support the problem.
  using Candidate = std::function<std::unique_ptr<Kernel>()>;

  /// Everything that the list of candidates depends on, the GPU included.
  std::string problem;
  std::vector<Candidate> candidates; ///< Unless timing decides, the first that works is chosen.
  int fallback = 0;                  ///< The trusted candidate, used as the reference.
  /// Set if the fallback is no more trustworthy than the other candidates. Then, given three or
  /// more candidates, the one that most others agree with becomes the reference.
  bool voted = false;
  double tolerance = 0;   ///< Largest allowed relative L2 error against the fallback's result.
  bool repeatable = true; ///< Whether a candidate must give the same bits every time.

  /// Queues work that fills the inputs with the same random values on every call, and puts NaN in
  /// everything that the launch must overwrite.
  std::function<void()> fillOperands;
  /// Waits for the device, and returns each output's checksums.
  std::function<std::vector<std::vector<Checksum>>()> readChecksums;
};

/// A kernel with several implementations. Its `prepare` takes the one that `Device::trials` names,
/// or else the fallback.
class ChoosingKernel : public Kernel {
public:
  /// Returns nullopt if there is no choice to make. The result refers to this kernel and to `call`.
  virtual std::optional<Trial> trialFor(const Call &call) = 0;
};

struct Verdict {
  enum class Basis { Preference, Timing, Saved };

  int choice = 0;
  Basis basis = Basis::Preference;
  std::map<int, std::string> faults; ///< Why a candidate cannot be used.
  std::map<int, double> seconds;     ///< Each usable candidate's time, if timing decided.
};

/// Why the preferred `candidate` was not chosen, for the banner.
std::string whyPassedOver(const Verdict &verdict, int candidate);

/// A special key in `KernelChoices`. It records that the run's trial stopped early, so that the run
/// used the fallback for every problem that the choices do not list.
inline constexpr const char *untriedProblems = "every other problem";

struct TrialResults {
  std::map<std::string, Verdict> verdicts; ///< By `Trial::problem`.
  std::vector<std::string> notes;          ///< For the banner.
  KernelChoices choices;                   ///< The saved choices, updated with the verdicts.

  /// Null if the problem was not tried.
  const Verdict *find(const std::string &problem) const {
    const auto found = verdicts.find(problem);
    return found == verdicts.end() ? nullptr : &found->second;
  }
};

struct TrialPolicy {
  enum class Timing {
    Never,
    IfRemembered, ///< Use timing only if this machine can cache the times, so that runs repeat.
    Always
  };

  Timing timing = Timing::Never;
  KernelChoices saved = {}; ///< Earlier choices, which are kept as long as they still work.
  /// How long a candidate may take to load and to plan, before it counts as hung.
  double patienceSeconds = 180;
};

} // namespace gptc
