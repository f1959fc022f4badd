// Times each launch of a step, for `--profile`.
#pragma once

#include "runtime/train/Program.h"
#include "support/KernelCosts.h"
#include "support/Stopwatch.h"

#include <filesystem>

namespace gptc {

class Profile {
public:
  /// Throws `InputError` unless `file` can be written without losing anything but an older trace.
  static void checkDestination(const std::filesystem::path &file, const std::filesystem::path &run);

  Profile(const Program &program, Device &device);

  /// The executor calls `mark` before each launch of an entry, and `collect` after the last.
  void mark();
  void collect(Entry entry);

  /// Writes Chrome's trace format, and returns the table of kernels.
  std::string finish(const std::filesystem::path &file) const;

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
