#include "gptc/Driver/Commands.h"
#include "support/system/Launcher.h"

#include <vector>

int main(int argc, char **argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  return gptc::runGuardedAsRank([&] { return gptc::runDriver(words); });
}
