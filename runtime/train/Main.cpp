// The `main` of every compiled executable.
#include "runtime/train/CommandLine.h"
#include "support/Error.h"

#include <vector>

int main(int argc, char **argv) {
  return gptc::runGuarded([&] {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    gptc::runCommand(gptc::compiledProgram(), argv[0], arguments, stdout);
    return 0;
  });
}
