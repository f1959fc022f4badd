// The child reports through a pipe, one JSON object per line: the candidate that it is about to
// run, and each verdict. If the child dies, that candidate is marked faulty, and a new child
// continues from there.
#include "runtime/trial/TrialProcess.h"

#include "runtime/trial/TrialJudge.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gptc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, choice, basis, faults, seconds)

namespace {

/// The last line that a dead child printed.
std::string lastLogLine(const Descriptor &log) {
  std::string text(300, '\0');
  const off_t start = std::max<off_t>(0, ::lseek(log.get(), 0, SEEK_END) - std::ssize(text));
  text.resize(std::max<ssize_t>(0, ::pread(log.get(), text.data(), text.size(), start)));
  text.resize(text.find_last_not_of(" \n") + 1);
  return text.substr(text.rfind('\n') + 1);
}

class TrialRunner {
public:
  TrialRunner(const Program &program, std::span<const Entry> entries, const Job &job,
              const TrialPolicy &policy)
      : program(program), entries(entries), localRank(job.localRank()), rank(job.rank()),
        policy(policy) {}

  TrialResults run() {
    while (const std::optional<std::string> failure = runChild()) {
      if (!suspect) {
        results.notes.push_back(
            strFormat("the trial stopped, so untried kernels keep their fallbacks: {}", *failure));
        results.choices.byProblem[untriedProblems] = 0;
        break;
      }
      faults[suspect->problem][suspect->candidate] = *failure;
    }
    if (finished)
      results.choices = policy.saved;
    int replaced = 0;
    for (const auto &[problem, verdict] : results.verdicts) {
      replaced +=
          policy.saved.byProblem.contains(problem) && verdict.basis != Verdict::Basis::Saved;
      results.choices.byProblem[problem] = verdict.choice;
    }
    if (replaced)
      results.notes.push_back(strFormat(
          "chosen anew, which changes the last bits: {} whose saved choice no longer works",
          formatCount(replaced, "kernel")));
    return results;
  }

private:
  struct Suspect {
    std::string problem;
    int candidate;
    double seconds;
  };

  /// Returns what went wrong, if anything did.
  std::optional<std::string> runChild() {
    suspect.reset();
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0)
      return "cannot make a pipe: " + lastSystemError();
    const Descriptor reports(ends[0]), log(::memfd_create("trial", MFD_CLOEXEC));
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0)
      ::_exit(childMain(ends[1], log));
    ::close(ends[1]);
    if (child < 0)
      return "cannot start a process: " + lastSystemError();

    const bool answered = readReports(reports);
    if (!answered)
      ::kill(child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    if (finished)
      return std::nullopt;
    if (!answered)
      return strFormat("it did not finish in {}", formatDuration(suspect->seconds));
    const std::string words = lastLogLine(log);
    return strFormat("it crashed{}{}{}",
                     WIFSIGNALED(status) ? strFormat(" ({})", ::strsignal(WTERMSIG(status))) : "",
                     words.empty() ? "" : ": ", words);
  }

  /// Returns false if a candidate runs out of time, and true once the child has ended.
  bool readReports(const Descriptor &reports) {
    std::string text;
    while (true) {
      pollfd request{reports.get(), POLLIN, 0};
      const int ready = ::poll(&request, 1, suspect ? std::min(1e3 * suspect->seconds, 1e9) : -1);
      if (ready == 0)
        return false;
      char bytes[4096];
      const ssize_t count = ready < 0 ? -1 : ::read(reports.get(), bytes, sizeof bytes);
      if (count < 0 && errno == EINTR)
        continue;
      if (count <= 0)
        return true;
      text.append(bytes, count);
      for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1))
        takeReport(nlohmann::json::parse(text.substr(0, end)));
    }
  }

  void takeReport(const nlohmann::json &report) {
    suspect.reset();
    if (report.contains("candidate"))
      suspect = {report["problem"], report["candidate"], report["seconds"]};
    else if (report.contains("verdict"))
      results.verdicts[report["problem"]] = report["verdict"];
    finished = report.contains("finished");
  }

  /// Returns the exit status.
  int childMain(int reports, const Descriptor &log) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit noCore{};
    ::setrlimit(RLIMIT_CORE, &noCore);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
      ::dup2(log.get(), stream);
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    const auto report = [reports](const nlohmann::json &message) {
      ::dprintf(reports, "%s\n",
                message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).c_str());
    };
    try {
      tryLaunches(report);
    } catch (const std::exception &error) {
      printTo(stderr, "{}\n", error.what());
      return 1;
    }
    report({{"finished", true}});
    return 0;
  }

  /// Places the operands at their arena offsets in training, so that their alignments are real.
  void tryLaunches(const std::function<void(const nlohmann::json &)> &report) {
    const std::unique_ptr<Device> device = program.makeDevice(localRank);
    char *arena = static_cast<char *>(device->allocate(program.arenaBytes));
    std::vector<void *> operands;
    operands.reserve(program.operands.size());
    for (const OperandInfo &operand : program.operands)
      operands.push_back(arena + program.buffers[operand.buffer].offset +
                         operand.offsetOn(program.mesh, rank));
    std::map<int32_t, std::unique_ptr<Kernel>> kernels;
    for (const Entry entry : entries) {
      for (const LaunchInfo &launch : program.entries[static_cast<int>(entry)]) {
        const KernelInfo &info = program.kernels[launch.kernel];
        if (info.isCollective() || info.isOffloaded() || info.isBoundary())
          continue;
        std::unique_ptr<Kernel> &kernel = kernels[launch.kernel];
        if (!kernel)
          kernel = info.make(*device);
        auto *choosing = dynamic_cast<ChoosingKernel *>(kernel.get());
        const Call call = program.callOf(
            launch, operands,
            launch.workspace < 0 ? nullptr : arena + program.buffers[launch.workspace].offset);
        const std::optional<Trial> trial = choosing ? choosing->trialFor(call) : std::nullopt;
        if (!trial || results.verdicts.contains(trial->problem))
          continue;
        const auto observer = [&](std::optional<int> candidate, double seconds) {
          nlohmann::json message{{"problem", trial->problem}, {"seconds", seconds}};
          if (candidate)
            message["candidate"] = *candidate;
          report(message);
        };
        const Verdict &verdict = results.verdicts[trial->problem] =
            judgeTrial(*device, *trial, call, policy, faults[trial->problem], observer);
        report({{"problem", trial->problem}, {"verdict", verdict}});
      }
    }
  }

  const Program &program;
  std::span<const Entry> entries;
  int localRank, rank;
  const TrialPolicy &policy;
  TrialResults results;
  /// The candidates that crashed or hung a child, with the reason, by problem.
  std::map<std::string, std::map<int, std::string>> faults;
  std::optional<Suspect> suspect; ///< The candidate that the child is running.
  bool finished = false;
};

} // namespace

TrialResults runTrials(const Program &program, std::span<const Entry> entries, const Job &job,
                       const TrialPolicy &policy) {
  return TrialRunner(program, entries, job, policy).run();
}

} // namespace gptc
