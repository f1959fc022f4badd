// Times each launch of a step, for `--profile`.
#pragma once

#include "runtime/core/Program.h"
#include "support/base/Stopwatch.h"
#include "support/contract/KernelCosts.h"
#include "support/system/Output.h"

namespace gptc {

class Profile {
public:
  Profile(const Program &program, Device &device);

  /// The executor calls `mark` before each launch of an entry, and `collect` after the last.
  void mark();
  void collect(Entry entry, std::span<const LaunchInfo> launches);

  /// Writes Chrome's trace format, and returns the table of kernels.
  std::string finish(const Output &output) const;

private:
  void addEvent(const char *name, const char *category, double start, double seconds);

  const Program &program;
  std::string limitsSource;
  KernelCosts costs;
  std::unique_ptr<Timeline> timeline;
  int64_t marks = 0, events = 0;
  Stopwatch clock;
  double entryStart = 0;
  std::string trace;
};

} // namespace gptc
