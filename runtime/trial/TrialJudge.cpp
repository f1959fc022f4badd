// A candidate runs once directly and is then replayed from a graph, as in training. It is the
// replay that is compared and timed, since a graph can hold a pointer to memory that is gone.
#include "runtime/trial/TrialJudge.h"

#include "runtime/core/Record.h"
#include "runtime/trial/TimingCache.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Stopwatch.h"

#include <algorithm>
#include <cmath>

namespace gptc {
namespace {

using Checksums = std::vector<std::vector<Checksum>>;

/// Returns the largest relative error of any group of checksums. A group of small values is
/// measured against the average group's magnitude, since a sum that cancels to nearly zero keeps
/// the rounding error of its terms.
double largestError(std::span<const Checksum> actual, std::span<const Checksum> expected) {
  const size_t groups = expected.size() / Checksum::group;
  std::vector<double> errors(groups), sizes(groups);
  double usual = 0, largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors[i / Checksum::group] += std::pow(actual[i].signedSum - expected[i].signedSum, 2);
    sizes[i / Checksum::group] += expected[i].squares;
    usual += expected[i].squares / static_cast<double>(groups);
  }
  for (size_t i = 0; i < groups && !std::isnan(largest); ++i)
    if (errors[i] != 0)
      largest = std::max(std::sqrt(errors[i] / std::max(sizes[i], usual)), largest);
  return largest;
}

bool haveSameSums(const Checksums &one, const Checksums &other) {
  return std::ranges::equal(one, other, [](const auto &a, const auto &b) {
    return std::ranges::equal(a, b, {}, &Checksum::signedSum, &Checksum::signedSum);
  });
}

class TrialJudge {
public:
  TrialJudge(Device &device, const Trial &trial, const Call &call, const TrialPolicy &policy,
             std::map<int, std::string> knownFaults, const TrialObserver &observer)
      : device(device), trial(trial), call(call), policy(policy), observer(observer),
        trusted(trial.fallback) {
    verdict.faults = std::move(knownFaults);
  }

  Verdict decide() {
    using enum Verdict::Basis;
    const auto count = static_cast<int>(trial.candidates.size());
    if (trial.voted && count > 2)
      vote();
    if (const std::optional<int64_t> saved = savedChoice();
        saved && *saved < count && isUsable(static_cast<int>(*saved)))
      return choose(static_cast<int>(*saved), Saved);

    const bool timed = policy.timing != TrialPolicy::Timing::Never;
    std::vector<int> usable;
    for (int candidate = 0; candidate < count && (timed || usable.empty()); ++candidate)
      if (isUsable(candidate))
        usable.push_back(candidate);
    const std::vector<double> times = usable.size() > 1 ? timesOf(usable) : std::vector<double>();
    if (times.empty())
      return choose(usable.front(), Preference);

    // A near tie goes to the preferred candidate, so that similar machines usually agree.
    constexpr double nearTie = 1.03;
    for (size_t i = 0; i < usable.size(); ++i)
      verdict.seconds[usable[i]] = times[i];
    const double allowed = nearTie * std::ranges::min(times);
    const auto first = std::ranges::find_if(times, [&](double each) { return each <= allowed; });
    return choose(usable[first - times.begin()], Timing);
  }

private:
  struct CandidateRun {
    std::unique_ptr<Kernel> kernel;
    std::unique_ptr<Recording> graph;
    Checksums direct, replayed;
  };

  std::optional<int64_t> savedChoice() const {
    const auto &saved = policy.saved.byProblem;
    if (const auto found = saved.find(trial.problem); found != saved.end())
      return found->second;
    return saved.contains(untriedProblems) ? std::optional(trial.fallback) : std::nullopt;
  }

  Verdict choose(int candidate, Verdict::Basis basis) {
    verdict.choice = candidate;
    verdict.basis = basis;
    return verdict;
  }

  /// Tells the observer which candidate, if any, to blame for a crash or hang from now on.
  void announce(std::optional<int> candidate) const {
    constexpr double timesSlower = 100;
    if (observer)
      observer(candidate, policy.patienceSeconds + timesSlower * fallbackSeconds);
  }

  CandidateRun enter(int candidate) const {
    CandidateRun entrant{trial.candidates[candidate](), nullptr, {}, {}};
    trial.fillOperands();
    entrant.kernel->run(call);
    entrant.direct = trial.readChecksums();
    entrant.graph = record(device, [&] { entrant.kernel->run(call); });
    trial.fillOperands();
    entrant.graph->replay();
    entrant.replayed = trial.readChecksums();
    return entrant;
  }

  /// Runs the candidate unless it has already run. Returns null if it has a known fault, or throws
  /// an exception when run.
  const CandidateRun *tryToEnter(int candidate) {
    if (verdict.faults.contains(candidate))
      return nullptr;
    if (!entrants.contains(candidate)) {
      announce(candidate);
      try {
        entrants[candidate] = enter(candidate);
      } catch (const std::exception &error) {
        device.finish(); // Throws if the device has stopped.
        verdict.faults[candidate] = error.what();
      }
      announce(std::nullopt);
    }
    return verdict.faults.contains(candidate) ? nullptr : &entrants.at(candidate);
  }

  const CandidateRun &fallback() {
    if (!entrants.contains(trusted)) {
      const Stopwatch stopwatch;
      entrants[trusted] = enter(trusted);
      fallbackSeconds = stopwatch.seconds();
    }
    return entrants.at(trusted);
  }

  /// Describes why the entrant's results are unacceptable. Returns an empty string if they pass.
  std::string faultOf(const CandidateRun &entrant, const Checksums &expected) const {
    for (size_t output = 0; output < expected.size(); ++output)
      if (const double error = largestError(entrant.replayed[output], expected[output]);
          !(error <= trial.tolerance))
        return strFormat("it disagreed with the fallback by {:.2g}, in relative L2", error);
    if (trial.repeatable && !haveSameSums(entrant.direct, entrant.replayed))
      return "it gave different results on two runs";
    return {};
  }

  /// Trusts the candidate that most candidates agree with. A tie goes to the earlier candidate.
  void vote() {
    for (int candidate = 0; candidate < std::ssize(trial.candidates); ++candidate)
      tryToEnter(candidate);
    int64_t most = 0;
    for (const auto &[candidate, entrant] : entrants) {
      const auto agrees = [&, &expected = entrant.replayed](const auto &other) {
        return faultOf(other.second, expected).empty();
      };
      const int64_t votes = std::ranges::count_if(entrants, agrees);
      if (votes > most && faultOf(entrant, entrant.replayed).empty()) {
        most = votes;
        trusted = candidate;
      }
    }
  }

  bool isUsable(int candidate) {
    if (candidate == trusted || verdict.faults.contains(candidate))
      return candidate == trusted;
    const Checksums &expected = fallback().replayed;
    if (const CandidateRun *entrant = tryToEnter(candidate))
      if (std::string fault = faultOf(*entrant, expected); !fault.empty())
        verdict.faults[candidate] = std::move(fault);
    return !verdict.faults.contains(candidate);
  }

  /// Candidates take turns, so that a GPU whose clock is still rising favours none of them.
  std::vector<double> measure(std::span<const int> usable) const {
    constexpr int maxRounds = 5, maxRepeats = 8;
    constexpr double enoughForARepeat = 2e-3, enoughInAll = 2;
    const std::unique_ptr<Timeline> timeline = device.makeTimeline(2);
    std::vector<double> best(usable.size(), INFINITY);
    double spent = 0;
    for (int round = 0; round < maxRounds && spent < enoughInAll; ++round) {
      const int repeats = std::clamp<double>(enoughForARepeat / best.front(), 1, maxRepeats);
      for (size_t i = 0; i < usable.size(); ++i) {
        announce(usable[i] == trusted ? std::nullopt : std::optional(usable[i]));
        timeline->mark(0);
        for (int repeat = 0; repeat < repeats; ++repeat)
          entrants.at(usable[i]).graph->replay();
        timeline->mark(1);
        spent += timeline->seconds(1);
        best[i] = std::min(best[i], timeline->seconds(1) / repeats);
      }
    }
    announce(std::nullopt);
    return best;
  }

  /// Returns the candidates' cached or measured times. Empty if the policy forbids using them.
  std::vector<double> timesOf(std::span<const int> usable) {
    fallback();
    std::string key = trial.problem;
    for (const int candidate : usable)
      key += strFormat("; {}: {}", candidate, entrants.at(candidate).kernel->describe());
    const TimingCache memory(key, usable.size());
    if (std::vector<double> known = memory.recall(); !known.empty())
      return known;
    const bool always = policy.timing == TrialPolicy::Timing::Always;
    if (!always && !memory.isWritable())
      return {};
    const std::vector<double> measured = measure(usable);
    memory.remember(measured);
    // Another run may have cached its times first.
    const std::vector<double> kept = memory.recall();
    return kept.empty() && always ? measured : kept;
  }

  Device &device;
  const Trial &trial;
  const Call &call;
  const TrialPolicy &policy;
  const TrialObserver &observer;
  int trusted; ///< The fallback, or whichever has been voted into its place.
  Verdict verdict;
  std::map<int, CandidateRun> entrants; ///< The candidates that have run.
  double fallbackSeconds = 0;
};

} // namespace

Verdict judgeTrial(Device &device, const Trial &trial, const Call &call, const TrialPolicy &policy,
                   std::map<int, std::string> knownFaults, const TrialObserver &observer) {
  return TrialJudge(device, trial, call, policy, std::move(knownFaults), observer).decide();
}

} // namespace gptc
