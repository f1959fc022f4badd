// A library for LD_PRELOAD under which syncing a checkpoint's tensors takes SLOW_DISK_MS longer.
// While the file that SLOW_DISK_GATE names is missing, it waits, and if that file is not empty it
// fails.
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int descriptor) {
  namespace fs = std::filesystem;
  using std::chrono::milliseconds;
  const std::string path = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  if (path.find("/first_moments-") != std::string::npos) {
    if (const char *delay = std::getenv("SLOW_DISK_MS"))
      std::this_thread::sleep_for(milliseconds(std::stoi(delay)));
    if (const char *gate = std::getenv("SLOW_DISK_GATE")) {
      while (!fs::exists(gate))
        std::this_thread::sleep_for(milliseconds(5));
      if (!fs::is_empty(gate)) {
        errno = EIO;
        return -1;
      }
    }
  }
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}
