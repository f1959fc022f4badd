// The `main` of every compiled executable.
#include "runtime/app/CommandLine.h"
#include "runtime/job/LocalRanks.h"
#include "support/system/Launcher.h"

#include <csignal>
#include <string_view>
#include <unistd.h>
#include <vector>

/// A CPU program is built with -march=native, and may have been copied to an older machine.
static void reportIllegalInstruction(int) {
  constexpr std::string_view message =
      "error: this executable uses instructions that this processor lacks; compile it here\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(1);
}

int main(int argc, char **argv) {
  std::signal(SIGILL, reportIllegalInstruction);
  // Exceeding the file size limit then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  return gptc::runGuardedAsRank([&] {
    const std::vector<std::string> words(argv + 1, argv + argc);
    return gptc::runCommand(gptc::compiledProgram(), argv[0], gptc::attachToParent(words), stdout);
  });
}
