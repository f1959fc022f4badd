// The driver is loaded at run time, since most machines have none.
#include "gptc/Planner/LocalGpu.h"

#include "support/base/Format.h"

#include <dlfcn.h>
#include <optional>

namespace gptc {

static std::optional<LocalGpu> probeGpu() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [driver](const char *name, auto... arguments) {
    const auto function = reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name));
    return function && function(arguments...) == 0;
  };
  constexpr int capabilityMajor = 75;
  constexpr int capabilityMinor = 76;
  int device = 0;
  int major = 0;
  int minor = 0;
  int cuda = 0;
  size_t bytes = 0;
  static char product[256];
  if (!driver || !call("cuInit", 0U) || !call("cuDeviceGet", &device, 0) ||
      !call("cuDeviceGetAttribute", &major, capabilityMajor, device) ||
      !call("cuDeviceGetAttribute", &minor, capabilityMinor, device) ||
      !call("cuDeviceTotalMem_v2", &bytes, device))
    return std::nullopt;
  call("cuDeviceGetName", &product[0], int{sizeof product - 1}, device);
  call("cuDriverGetVersion", &cuda);

  // The full driver version appears only in the library's real file name.
  Dl_info library{};
  std::error_code ignored;
  dladdr(dlsym(driver, "cuInit"), &library);
  return LocalGpu{{"GPU", 10 * major + minor, static_cast<int64_t>(bytes), {}, product},
                  strFormat("{}, for CUDA {}.{}",
                            std::filesystem::canonical(library.dli_fname, ignored).filename(),
                            cuda / 1000, cuda % 1000 / 10)};
}

const LocalGpu *findLocalGpu() {
  static const std::optional<LocalGpu> gpu = probeGpu();
  return gpu ? &*gpu : nullptr;
}

} // namespace gptc
