// The two ways a command fails, and their exit statuses.
#pragma once

#include <functional>
#include <stdexcept>

namespace gptc {

/// The user's input is wrong: exit status 2. The message is lowercase, names the file and the key
/// or offset, and says what to change.
class InputError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Something failed while running: exit status 1.
class RunError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Runs `body` and returns its exit status. If `body` throws, prints the exception as "error: ..."
/// and returns the exception's exit status. Failing to write standard output is also an error.
int runGuarded(const std::function<int()> &body);

} // namespace gptc
