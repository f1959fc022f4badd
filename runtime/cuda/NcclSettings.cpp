// Environment variables override NCCL's configuration files, so a default is put in the environment
// only after checking that no file sets it.
#include "runtime/cuda/NcclSettings.h"

#include <cstdlib>
#include <fstream>
#include <string>

namespace gptc::cuda {
namespace {

bool fileSets(const std::string &path, const std::string &name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(name + "="))
      return true;
  return false;
}

void setDefault(const char *name, const char *value) {
  const char *chosen = std::getenv("NCCL_CONF_FILE"), *home = std::getenv("HOME");
  const std::string personal = chosen ? chosen : std::string(home ? home : "") + "/.nccl.conf";
  if (!fileSets(personal, name) && !fileSets("/etc/nccl.conf", name))
    setenv(name, value, /*replace=*/0);
}

} // namespace

void setNcclDefaults() {
  // Reductions in the NVLink switch (NVLS) can differ from call to call. The algorithm and the
  // protocol are left to NCCL, which derives them from the topology and the message size alone: any
  // fixed choice is slow for either small or large messages.
  setDefault("NCCL_NVLS_ENABLE", "0");
  // Otherwise each algorithm would connect, and allocate memory, lazily on its first use.
  setDefault("NCCL_RUNTIME_CONNECT", "0");
  // Registering a graph's buffers can hang a job on several machines, without an error.
  setDefault("NCCL_GRAPH_REGISTER", "0");
}

bool askForLaunchOrder() {
  constexpr const char *name = "NCCL_LAUNCH_ORDER_IMPLICIT";
  setDefault(name, "1");
  const char *value = std::getenv(name);
  return value && std::string(value) == "1";
}

} // namespace gptc::cuda
