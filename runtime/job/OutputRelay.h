// mpirun ignores errors in writing its ranks' output, so this process writes that output instead.
#pragma once

#include <thread>

namespace gptc {

/// Copies a child's standard output to this process's, so that `ferror` reports a failed write.
/// Does nothing if standard output is a terminal or a pipe. Throws `RunError`.
class OutputRelay {
public:
  OutputRelay();
  /// Waits for the child to close its output.
  ~OutputRelay();
  OutputRelay(const OutputRelay &) = delete;
  OutputRelay &operator=(const OutputRelay &) = delete;

  /// In the child, after the fork.
  void connect() const;
  /// In the parent, after the fork.
  void start();

private:
  int reading = -1, writing = -1;
  std::thread copier;
};

} // namespace gptc
