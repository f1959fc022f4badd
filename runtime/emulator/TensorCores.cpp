// The instructions of runtime/cuda/TensorCores.h, from the fragment layouts of the PTX manual. For
// lane L, g is L / 4 and t is L % 4.
#include "runtime/emulator/Block.h"
#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Memory.h"
#include "support/contract/Half.h"

#include <cstring>

namespace gptc::emulator {
namespace {

using Lanes = std::array<void *, warpLanes>;

constexpr uint32_t wholeWarp = 0xFFFFFFFFU;
constexpr size_t wordBytes = 16; ///< The size of one `ldmatrix` row, and of one `cp.async` copy.

Block &blockOnAmpere(const char *instruction) {
  Block &block = Block::instance();
  if (gpu.sm < 80)
    block.fail(cudaErrorIllegalInstruction, "uses {}, which sm_{} lacks", instruction, gpu.sm);
  return block;
}

struct MatrixLoad {
  const void *row;
  uint32_t *words;
};

template <bool Transposed>
void loadAll(const Lanes &lanes) {
  const auto loadOf = [&](int lane) { return *static_cast<MatrixLoad *>(lanes[lane]); };
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t elements[8][8];
    uint32_t banks = 0;
    for (int row = 0; row < 8; ++row) {
      const void *address = loadOf(8 * matrix + row).row;
      std::memcpy(elements[row], address, wordBytes);
      banks |= 1U << reinterpret_cast<uintptr_t>(address) / wordBytes % 8;
    }
    if (banks != 0xFF)
      Block::instance().fail(cudaErrorLaunchFailure, "has a bank conflict in ldmatrix");
    for (int lane = 0; lane < warpLanes; ++lane) {
      const int g = lane / 4, t = lane % 4;
      const auto half = [&](int e) -> uint32_t {
        return Transposed ? elements[2 * t + e][g] : elements[g][2 * t + e];
      };
      loadOf(lane).words[matrix] = half(0) | half(1) << 16;
    }
  }
}

struct Product {
  float *c;
  const uint32_t *a, *b;
};

/// All operands are on the lanes' own stacks, so sanitizers would only slow this down.
template <ElementType Type>
__attribute__((no_sanitize("address", "undefined"))) void multiplyAll(const Lanes &lanes) {
  float a[16][16], b[16][8], sums[16][8] = {};
  for (int lane = 0; lane < warpLanes; ++lane) {
    const auto &own = *static_cast<Product *>(lanes[lane]);
    const int g = lane / 4, t = lane % 4;
    for (int e = 0; e < 2; ++e) {
      for (int r = 0; r < 4; ++r)
        a[g + 8 * (r & 1)][2 * t + e + 8 * (r >> 1)] = fromHalf(own.a[r] >> 16 * e, Type);
      for (int r = 0; r < 2; ++r)
        b[2 * t + e + 8 * r][g] = fromHalf(own.b[r] >> 16 * e, Type);
    }
  }
  for (int m = 0; m < 16; ++m)
    for (int k = 0; k < 16; ++k)
      for (int n = 0; n < 8; ++n)
        sums[m][n] += a[m][k] * b[k][n];
  for (int lane = 0; lane < warpLanes; ++lane)
    for (int i = 0; i < 4; ++i)
      static_cast<Product *>(lanes[lane])->c[i] +=
          sums[lane / 4 + 8 * (i >> 1)][lane % 4 * 2 + (i & 1)];
}

} // namespace

void loadMatrices(uint32_t *words, const void *row, bool transposed) {
  checkAccess(row, wordBytes, wordBytes, Space::Shared);
  MatrixLoad own{row, words};
  Block::instance().warpRendezvous(wholeWarp, transposed ? loadAll<true> : loadAll<false>, &own);
}

void multiplyAdd(float *c, const uint32_t *a, const uint32_t *b, ElementType type) {
  Product own{c, a, b};
  blockOnAmpere("mma.m16n8k16")
      .warpRendezvous(wholeWarp,
                      type == ElementType::BF16 ? multiplyAll<ElementType::BF16>
                                                : multiplyAll<ElementType::F16>,
                      &own);
}

void startCopy(void *shared, const void *global, bool present) {
  checkAccess(shared, wordBytes, wordBytes, Space::Shared);
  if (present)
    checkAccess(global, wordBytes, wordBytes, Space::Global);
  poison(shared, wordBytes);
  blockOnAmpere("cp.async").pendingCopies().push_back({shared, present ? global : nullptr});
}

void commitCopies() {
  for (Block::Copy &copy : blockOnAmpere("cp.async").pendingCopies())
    ++copy.commits;
}

void awaitCopiesExcept(int newestGroups) {
  std::vector<Block::Copy> &copies = blockOnAmpere("cp.async").pendingCopies();
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->commits > newestGroups; ++copy) {
    if (copy->source)
      std::memcpy(copy->destination, copy->source, wordBytes);
    else
      std::memset(copy->destination, 0, wordBytes);
  }
  copies.erase(copies.begin(), copy);
}

void awaitCopies() {
  commitCopies();
  awaitCopiesExcept(0);
}

} // namespace gptc::emulator
