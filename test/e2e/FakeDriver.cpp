// A stand-in for libcuda.so.1 that reports one GPU of 40 GiB, whose compute capability is FAKE_SM.
#include <cstddef>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int cuInit(unsigned) { return 0; }

int cuDeviceGet(int *device, int) {
  *device = 0;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
  constexpr int capabilityMajor = 75;
  const char *text = std::getenv("FAKE_SM");
  const auto sm = static_cast<int>(std::strtol(text ? text : "80", nullptr, 10));
  *value = attribute == capabilityMajor ? sm / 10 : sm % 10;
  return 0;
}

int cuDeviceTotalMem_v2(std::size_t *bytes, int) {
  *bytes = std::size_t{40} << 30;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
