// What the user sees while a run goes on.
#pragma once

#include "runtime/train/Trainer.h"
#include "support/base/Stopwatch.h"

#include <cstdio>

namespace gptc {

/// Prints flushed lines, and on a terminal keeps a bar below them. Allocates nothing.
class Progress {
public:
  Progress(std::FILE *stream, int64_t totalSteps, int64_t logEvery);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  /// Removes the bar, so that what follows, an error too, starts on a clean line.
  ~Progress() { eraseBar(); }

  void showStep(const StepResult &result);
  void showEvaluation(int64_t step, Trainer::Split split, const Evaluation &result);
  void showText(int64_t step, const std::string &text);

private:
  void startLine(int64_t step);
  std::string timeLeft() const;
  void drawBar();
  void eraseBar();

  std::FILE *stream;
  int64_t totalSteps, logEvery;
  int stepDigits;
  bool terminal;
  StepResult latest{};
  int64_t firstStep = 0; ///< The first step that this process ran.
  Stopwatch sinceFirstStep, sinceDrawn;
  bool barVisible = false;
};

} // namespace gptc
