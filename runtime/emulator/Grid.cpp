// Checks a launch and runs its blocks.
#include "runtime/emulator/Grid.h"

#include "runtime/emulator/Block.h"
#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Shuffler.h"

#include <algorithm>
#include <numeric>
#include <string_view>

namespace gptc::emulator {
namespace {

constexpr size_t parameterBytesLimit = 4096;

size_t blockSharedBytes;

uint64_t volume(dim3 shape) { return uint64_t{shape.x} * shape.y * shape.z; }

std::string describe(dim3 shape) { return strFormat("{} x {} x {}", shape.x, shape.y, shape.z); }

void requireWithin(const KernelRecord &kernel, const char *what, dim3 shape, dim3 limit) {
  if (volume(shape) == 0 || shape.x > limit.x || shape.y > limit.y || shape.z > limit.z)
    throw Fault(cudaErrorInvalidConfiguration,
                strFormat("{} has a {} of {}, but the sides go from 1 to {}", nameOf(kernel), what,
                          describe(shape), describe(limit)));
}

} // namespace

uint3 blockIdx;
dim3 gridDim;
void *blockSharedMemory;
int64_t globalBytesLoaded = 0;

std::string nameOf(const KernelRecord &kernel) {
  // Clang writes "[Function = &name, Parameters = ...", and GCC "Function = name; Parameters =
  // ...".
  std::string_view name = kernel.signature;
  name.remove_prefix(name.find_first_not_of("= &", name.find('=')));
  return "kernel " + std::string(name.substr(0, name.find(" Parameters =") - 1));
}

Grid::Grid(const KernelRecord &kernel, dim3 blocks, dim3 threads, void *const *arguments,
           size_t sharedBytes)
    : kernel(&kernel), blocks(blocks), threads(threads), sharedBytes(sharedBytes) {
  requireWithin(kernel, "grid", blocks, {INT32_MAX, 65535, 65535});
  requireWithin(kernel, "block", threads, {1024, 1024, 64});
  if (volume(threads) > 1024)
    throw Fault(cudaErrorInvalidConfiguration, strFormat("{} has {} threads in a block, over 1024",
                                                         nameOf(kernel), volume(threads)));
  size_t total = 0;
  for (const size_t bytes : kernel.parameterBytes) {
    const auto *argument = static_cast<const char *>(*arguments++);
    this->arguments.emplace_back(argument, argument + bytes);
    total += bytes;
  }
  require(total <= parameterBytesLimit, "{} has {} bytes of parameters, over {}", nameOf(kernel),
          total, parameterBytesLimit);
}

void Grid::run() {
  std::vector<void *> addresses(arguments.size());
  std::ranges::transform(arguments, addresses.begin(), [](auto &bytes) { return bytes.data(); });
  Block::instance().configure(*kernel, addresses.data(), threads);
  // Allocate the exact size, so that AddressSanitizer catches an overrun.
  std::vector<char> shared(sharedBytes);
  blockSharedMemory = shared.data();
  blockSharedBytes = sharedBytes;
  gridDim = blocks;

  // Shuffle the blocks without a table: a step coprime to the count visits every block once.
  const uint64_t count = volume(blocks);
  const auto range = static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX));
  uint64_t block = shuffler().below(range), step = shuffler().below(range);
  while (std::gcd(step, count) != 1)
    ++step;
  for (uint64_t done = 0; done < count; ++done, block = (block + step) % count) {
    blockIdx = {static_cast<unsigned>(block % blocks.x),
                static_cast<unsigned>(block / blocks.x % blocks.y),
                static_cast<unsigned>(block / blocks.x / blocks.y)};
    poison(shared.data(), sharedBytes);
    try {
      Block::instance().run();
    } catch (const Fault &fault) {
      throw Fault(fault.status,
                  strFormat("{}, block {}: {}", nameOf(*kernel), block, fault.what()));
    }
  }
}

void checkAccess(const void *address, size_t bytes, size_t alignment, Space space) {
  const auto value = reinterpret_cast<uintptr_t>(address);
  if ((value & (alignment - 1)) != 0)
    Block::instance().fail(cudaErrorMisalignedAddress,
                           "accesses {}, which is not aligned to {} bytes", address, alignment);
  const uintptr_t offset = value - reinterpret_cast<uintptr_t>(blockSharedMemory);
  if (space != Space::Global && offset < blockSharedBytes && offset + bytes <= blockSharedBytes)
    return;
  if (space != Space::Shared && DeviceMemory::instance().spans(address)) {
    globalBytesLoaded += space == Space::Either ? static_cast<int64_t>(bytes) : 0;
    return;
  }
  Block::instance().fail(cudaErrorIllegalAddress, "accesses {}, which is outside {} memory",
                         address,
                         space == Space::Global   ? "device"
                         : space == Space::Shared ? "shared"
                                                  : "device and shared");
}

} // namespace gptc::emulator
