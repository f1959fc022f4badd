// Each rank sends its data directly to the ranks that need it, and each receiver reduces locally.
#include "runtime/emulator/Collectives.h"

#include "runtime/emulator/Fault.h"
#include "runtime/emulator/Memory.h"
#include "support/contract/Half.h"

#include <cmath>
#include <cstring>
#include <functional>

namespace gptc::emulator {
namespace {

template <typename T, typename Add>
void addEach(void *sums, const void *terms, size_t count, Add add) {
  auto *left = static_cast<T *>(sums);
  const auto *right = static_cast<const T *>(terms);
  for (size_t i = 0; i < count; ++i)
    left[i] = add(left[i], right[i]);
}

void addInto(void *sums, const void *terms, size_t count, ElementType type) {
  if (type == ElementType::F32)
    return addEach<float>(sums, terms, count, std::plus());
  if (type == ElementType::I32) // Unsigned, so that it wraps as on a GPU.
    return addEach<uint32_t>(sums, terms, count, std::plus());
  addEach<uint16_t>(sums, terms, count, [type](uint16_t a, uint16_t b) {
    return toHalf(fromHalf(a, type) + fromHalf(b, type), type);
  });
}

} // namespace

size_t Operation::sourceBytes() const {
  return pieceBytes() * (kind == Collective::ReduceScatter ? members.size() : 1);
}

size_t Operation::destinationBytes() const {
  return pieceBytes() * (kind == Collective::AllGather ? members.size() : 1);
}

bool Operation::isInPlace() const {
  const size_t own = place * pieceBytes();
  return static_cast<const char *>(source) + (kind == Collective::ReduceScatter ? own : 0) ==
         static_cast<const char *>(destination) + (kind == Collective::AllGather ? own : 0);
}

std::string Operation::describe() const {
  return strFormat("{} of {} {}",
                   kind == Collective::AllReduce   ? "ncclAllReduce"
                   : kind == Collective::AllMax    ? "ncclAllReduce with ncclMax"
                   : kind == Collective::AllGather ? "ncclAllGather"
                                                   : "ncclReduceScatter",
                   count, nameOf(type));
}

void Operation::requireValid() const {
  const auto requireBuffer = [&](const char *name, const void *begin, size_t bytes) {
    require(DeviceMemory::instance().holds(begin, bytes),
            "the {} of {} is not within one allocation of device memory", name, describe());
    require(reinterpret_cast<uintptr_t>(begin) % elementBytes(type) == 0,
            "the {} of {} is not aligned to its elements", name, describe());
  };
  requireBuffer("source", source, sourceBytes());
  requireBuffer("destination", destination, destinationBytes());
  require(isInPlace() || !overlap(source, sourceBytes(), destination, destinationBytes()),
          "the buffers of {} overlap, but not at this rank's piece", describe());
}

bool Operation::conflictsWith(const Operation &other) const {
  return overlap(destination, destinationBytes(), other.destination, other.destinationBytes()) ||
         overlap(destination, destinationBytes(), other.source, other.sourceBytes()) ||
         overlap(source, sourceBytes(), other.destination, other.destinationBytes());
}

void Operation::run(const Peers &peers) const {
  const size_t bytes = pieceBytes();
  if (bytes == 0)
    return;
  std::vector<char> pieces(members.size() * bytes);
  std::vector<Peers::Swap> swaps(members.size());
  const size_t step = kind == Collective::ReduceScatter ? bytes : 0;
  for (size_t i = 0; i < members.size(); ++i)
    swaps[i] = {members[i], static_cast<const char *>(source) + i * step, &pieces[i * bytes]};
  peers.exchange(swaps, bytes);

  for (size_t i = 1; i < members.size() && kind != Collective::AllGather; ++i) {
    if (kind == Collective::AllMax)
      addEach<float>(pieces.data(), &pieces[i * bytes], count,
                     [](float a, float b) { return std::fmax(a, b); });
    else
      addInto(pieces.data(), &pieces[i * bytes], count, type);
  }
  if (kind == Collective::ReduceScatter && isInPlace())
    poison(const_cast<void *>(source), sourceBytes());
  std::memcpy(destination, pieces.data(), destinationBytes());
}

} // namespace gptc::emulator
