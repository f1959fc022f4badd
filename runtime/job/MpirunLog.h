// mpirun follows any rank's failure with paragraphs that only say so. Its --quiet would also hide
// why it, or MPI itself, failed. So its own words are collected, and the useful ones passed on.
#pragma once

#include "support/system/Files.h"

namespace gptc {

class MpirunLog {
public:
  /// An mpirun that this process starts from now on writes here.
  MpirunLog();

  /// For a rank of that mpirun, which inherits the setting but not the file.
  static void detach();

  /// Prints what is worth reading to stderr.
  void report() const;

private:
  Descriptor file;
};

} // namespace gptc
