// A stand-in for libcuda.so.1 that reports one GPU of 40 GiB. FAKE_SM is its compute capability,
// FAKE_GPU its name, and FAKE_CUDA the newest CUDA that its driver runs.
#include <cstddef>
#include <cstdio>
#include <cstdlib>

static const char *setting(const char *name, const char *otherwise) {
  const char *text = std::getenv(name);
  return text ? text : otherwise;
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int cuInit(unsigned) { return 0; }

int cuDeviceGet(int *device, int) {
  *device = 0;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
  constexpr int capabilityMajor = 75;
  const auto sm = static_cast<int>(std::strtol(setting("FAKE_SM", "80"), nullptr, 10));
  *value = attribute == capabilityMajor ? sm / 10 : sm % 10;
  return 0;
}

int cuDeviceGetName(char *name, int length, int) {
  std::snprintf(name, length, "%s", setting("FAKE_GPU", "Fake GPU"));
  return 0;
}

int cuDriverGetVersion(int *version) {
  *version = static_cast<int>(std::strtol(setting("FAKE_CUDA", "13000"), nullptr, 10));
  return 0;
}

int cuDeviceTotalMem_v2(std::size_t *bytes, int) {
  *bytes = std::size_t{40} << 30;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
