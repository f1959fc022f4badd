#include "Execute.h"

#include "Cache.h"
#include "gptc/Toolchain/Installation.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/run/Inputs.h"
#include "support/system/Argv.h"
#include "support/system/Files.h"
#include "support/system/Launcher.h"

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
  // An argument holds at most 128 KiB, so pass the configuration in an anonymous in-memory file.
  const MemoryFile file(config.toJson(), MemoryFile::Inherited);
  words.insert(words.end(), {"--config", "@" + file.path()});
  execv(executable.c_str(), pointersTo(words).data());
  throw RunError(strFormat("cannot run {}: {}", executable, lastSystemError()));
}

} // namespace gptc
