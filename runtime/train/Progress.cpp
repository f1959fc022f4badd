// Log lines and the progress bar.
#include "runtime/train/Progress.h"

#include "support/base/Format.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sys/ioctl.h>
#include <unistd.h>

namespace gptc {

static bool isTerminal(std::FILE *stream) {
  const char *kind = std::getenv("TERM");
  return ::isatty(::fileno(stream)) != 0 && !(kind && std::string_view(kind) == "dumb");
}

static int terminalColumns(std::FILE *stream) {
  winsize size{};
  return ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

Progress::Progress(std::FILE *stream, int64_t totalSteps, int64_t logEvery)
    : stream(stream), totalSteps(totalSteps), logEvery(logEvery),
      stepDigits(static_cast<int>(std::to_string(totalSteps).size())),
      terminal(isTerminal(stream)) {}

void Progress::showStep(const StepResult &result) {
  latest = result;
  if (firstStep == 0) {
    firstStep = result.step;
    sinceFirstStep = {};
  }
  if (result.targets == 0) {
    startLine(result.step);
    std::fputs("empty: every target is ignored, so no weight changed\n", stream);
  } else if (result.skipped) {
    startLine(result.step);
    printTo(stream, "skipped: the gradients overflowed at loss scale {:g}\n", *result.lossScale);
  } else if (result.step == firstStep || result.step % logEvery == 0 || result.step == totalSteps) {
    startLine(result.step);
    printTo(stream, "loss {:.4f}  norm {:.3f}  lr {:.2e}  {}  {} tokens/s", result.loss,
            result.gradNorm, result.learningRate, formatDuration(result.seconds),
            formatCount(std::llround(result.tokensPerSecond)));
    if (result.lossScale)
      printTo(stream, "  scale {:g}", *result.lossScale);
    for (const GraphMetric &metric : result.reported)
      printTo(stream, "  {} {:.4g}", (metric.info.elements ? metric.maxName : metric.info.name),
              metric.info.elements ? metric.max : metric.means.front());
    if (!terminal && result.step < totalSteps)
      printTo(stream, "  {} left", timeLeft());
    std::fputc('\n', stream);
  }
  drawBar();
  std::fflush(stream);
}

void Progress::showEvaluation(int64_t step, Trainer::Split split, const Evaluation &result) {
  const char *name = split == Trainer::Split::Test ? "test" : "validation";
  startLine(step);
  if (result.targets > 0)
    printTo(stream, "{} loss {:.4f}\n", name, result.loss);
  else
    printTo(stream, "no {} loss: every target is ignored\n", name);
  drawBar();
  std::fflush(stream);
}

void Progress::showText(int64_t step, const std::string &text) {
  startLine(step);
  printTo(stream, "{}\n", text);
  std::fflush(stream);
}

void Progress::startLine(int64_t step) {
  eraseBar();
  printTo(stream, "step {:{}}/{}  ", step, stepDigits, totalSteps);
}

std::string Progress::timeLeft() const {
  // The average includes evaluations, and excludes the first step, which touches cold memory.
  const double secondsPerStep =
      latest.step == firstStep
          ? latest.seconds
          : sinceFirstStep.seconds() / static_cast<double>(latest.step - firstStep);
  const double seconds = secondsPerStep * static_cast<double>(totalSteps - latest.step);
  if (seconds < 1)
    return "under 1 s";
  return seconds < 59.5 ? std::to_string(std::lround(seconds)) + " s"
                        : formatDuration(std::round(seconds));
}

void Progress::drawBar() {
  if (!terminal || latest.step == 0 || (barVisible && sinceDrawn.seconds() < 0.1))
    return;
  constexpr int maxCells = 30, textColumns = 38;
  const int columns = terminalColumns(stream);
  const int cells = std::clamp(columns - textColumns, 1, maxCells);
  char bar[maxCells + 1] = {};
  std::fill_n(bar, cells, '.');
  std::fill_n(bar, latest.step * cells / totalSteps, '#');
  char line[128]; // Unlike a string, this allocates nothing during a step.
  std::snprintf(line, sizeof line, "%3d%% [%s] loss %.4f  %s left",
                static_cast<int>(latest.step * 100 / totalSteps), bar, latest.loss,
                timeLeft().c_str());
  // A line that wrapped could not be erased.
  printTo(stream, "\r{:.{}}\x1b[K", line, columns - 1);
  barVisible = true;
  sinceDrawn = {};
}

void Progress::eraseBar() {
  if (barVisible)
    std::fputs("\r\x1b[K", stream);
  barVisible = false;
}

} // namespace gptc
