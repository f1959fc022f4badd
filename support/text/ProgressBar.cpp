// The progress bar of tokenizing.
#include "support/text/ProgressBar.h"

#include "support/base/Format.h"

#include <algorithm>
#include <iostream>
#include <sys/ioctl.h>
#include <unistd.h>

namespace gptc {

constexpr const char *eraseLine = "\r\x1b[K";

static bool drawsBar() {
  const char *kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb");
}

ProgressBar::ProgressBar(std::string subject, int64_t totalBytes)
    : subject(std::move(subject)), totalBytes(totalBytes), terminal(drawsBar()),
      due(terminal ? 0.5 : 5) {}

ProgressBar::~ProgressBar() {
  if (terminal && shown)
    std::cerr << eraseLine;
}

void ProgressBar::advance(int64_t bytes) {
  doneBytes += bytes;
  const double seconds = stopwatch.seconds();
  if (seconds < due || doneBytes == 0)
    return;
  due = seconds + (terminal ? 0.1 : 30);
  shown = true;

  std::string line = strFormat("{} at {}/s", formatBytes(doneBytes),
                               formatBytes(static_cast<int64_t>(doneBytes / seconds)));
  if (totalBytes > 0) {
    constexpr int cells = 20;
    const double part = std::min(1.0, static_cast<double>(doneBytes) / totalBytes);
    const std::string bar = std::string(static_cast<size_t>(part * cells), '#').append(cells, '.');
    line = strFormat("{}% {}{}, {} left", static_cast<int>(part * 100),
                     terminal ? strFormat("[{}] ", bar.substr(0, cells)) : "", line,
                     formatDuration(seconds / part - seconds));
  }
  if (!terminal) {
    std::cerr << strFormat("tokenizing {}: {}\n", subject, line);
    return;
  }
  // Truncate to the terminal's width, since a wrapped line could not be erased.
  winsize window{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  std::cerr << eraseLine + ("tokenizing " + line).substr(0, window.ws_col ? window.ws_col - 1 : 79);
}

} // namespace gptc
