// Shows on standard error how far tokenizing has come.
#pragma once

#include "support/base/Stopwatch.h"

#include <cstdint>
#include <string>

namespace gptc {

/// Draws a bar on a terminal, and otherwise prints an occasional line. A quick job shows nothing.
class ProgressBar {
public:
  /// `totalBytes` is 0 if it is not known.
  ProgressBar(std::string subject, int64_t totalBytes);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void advance(int64_t bytes);

private:
  std::string subject;
  int64_t totalBytes, doneBytes = 0;
  bool terminal, shown = false;
  double due; ///< When to draw next, in seconds from the start.
  const Stopwatch stopwatch;
};

} // namespace gptc
