// Gives a trainer the reference log-probabilities of its preference pairs: those that the run has
// kept, and the rest from the model that it started from.
#pragma once

#include "runtime/train/History.h"
#include "runtime/train/Trainer.h"

namespace gptc {

/// Does nothing if the objective takes no references.
class PairScoring {
public:
  PairScoring(Executor &executor, Trainer &trainer, const History::Continuation &next,
              std::filesystem::path file)
      : executor(executor), trainer(trainer), next(next), file(std::move(file)) {}

  /// Every rank calls this: in a new run after `Trainer::start`, and otherwise before
  /// `Trainer::resume`. Returns false if the job was stopped meanwhile. Throws `InputError`.
  bool complete(std::FILE *console);
  /// Writes the file, if `complete` had to score pairs. Throws `RunError`.
  void save() const;

private:
  void loadKept();
  void reloadStartingModel();

  Executor &executor;
  Trainer &trainer;
  const History::Continuation &next;
  const std::filesystem::path file;
  bool scored = false;
};

} // namespace gptc
