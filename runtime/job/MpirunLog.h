// Filters mpirun's diagnostics. After any rank fails, mpirun prints paragraphs that only repeat
// that fact. Its --quiet option would also hide why mpirun or MPI itself failed. So its messages
// are collected, and only the useful ones are printed.
#pragma once

#include "support/system/Files.h"

namespace gptc {

class MpirunLog {
public:
  /// Any mpirun that this process starts from now on writes its diagnostics to this log.
  MpirunLog();

  /// Undoes the redirection in a rank, which inherits the environment variable from mpirun but not
  /// the file descriptor.
  static void detach();

  /// Prints what is worth reading to stderr.
  void report() const;

private:
  Descriptor file;
};

} // namespace gptc
