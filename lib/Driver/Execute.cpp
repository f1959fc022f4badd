#include "Execute.h"

#include "Cache.h"
#include "Installation.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Launcher.h"

#include <unistd.h>

namespace gptc {

void requireGpuFor(const Target &target) {
  if (target.kind == TargetKind::Cuda && installation::findNvcc() && cudaObstacle())
    throw RunError(*cudaObstacle() + "; set 'target.kind' to cpu to go on without one");
}

std::filesystem::path prepareExecutable(Config &config) {
  const Target target = resolveTarget(config);
  requireLauncherForMachines(config, target.kind != TargetKind::Cpu);
  requireGpuFor(target);
  return findOrBuild(config, target);
}

void execute(Config config, std::vector<std::string> words) {
  const std::filesystem::path executable = prepareExecutable(config);
  become(executable, config, std::move(words));
}

void become(const std::filesystem::path &executable, const Config &config,
            std::vector<std::string> words) {
  words.insert(words.begin(), executable);
  words.insert(words.end(), {"--config", config.toJson()});
  std::vector<char *> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string &word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers.front(), pointers.data());
  throw RunError(concat("cannot run ", executable, ": ", lastSystemError()));
}

} // namespace gptc
