#include "runtime/core/Trial.h"

#include "support/base/Format.h"

namespace gptc {

std::string whyPassedOver(const Verdict &verdict, int candidate) {
  if (verdict.faults.contains(candidate))
    return verdict.faults.at(candidate);
  if (verdict.basis == Verdict::Basis::Saved)
    return "the run began without it; delete its algorithms.json to choose again";
  return strFormat("it took {:.2f} times as long",
                   verdict.seconds.at(candidate) / verdict.seconds.at(verdict.choice));
}

} // namespace gptc
