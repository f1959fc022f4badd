// What a run says about itself before its first step.
#pragma once

#include "runtime/train/Trainer.h"

namespace gptc {

/// Labelled lines on the model, the data, the batch arithmetic, the memory and each kernel choice.
class Banner {
public:
  Banner(const Config &config, const Corpus &corpus, const Executor &executor,
         const Trainer &trainer);

  /// Adds a line under `label`, which is printed only beside the first of its consecutive lines.
  void add(std::string label, std::string line);
  /// Adds a line under the latest label.
  void add(std::string line) { sections.back().second.push_back(std::move(line)); }

  std::string toText() const;
  /// An object from each label to the list of its lines.
  std::string toJson() const;

private:
  std::vector<std::pair<std::string, std::vector<std::string>>> sections;
};

} // namespace gptc
