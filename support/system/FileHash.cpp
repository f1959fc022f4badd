#include "support/system/FileHash.h"

#include "support/base/Format.h"
#include "support/system/Files.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gptc {

struct Hasher::State {
  XXH3_state_t xxh3;
};

Hasher::Hasher() : state(std::make_unique<State>()) { XXH3_128bits_reset(&state->xxh3); }
Hasher::~Hasher() = default;

void Hasher::add(std::string_view bytes) {
  XXH3_128bits_update(&state->xxh3, bytes.data(), bytes.size());
}

std::string Hasher::digits() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(&state->xxh3);
  return strFormat("{:0>16x}{:0>16x}", hash.high64, hash.low64);
}

std::string hashOf(std::initializer_list<std::string_view> parts) {
  Hasher hasher;
  for (const std::string_view part : parts)
    hasher.add(part);
  return hasher.digits();
}

std::string hashFile(const std::filesystem::path &file, size_t skipFrom, size_t skipped) {
  constexpr size_t blockBytes = 4 << 20;
  const MappedFile mapped(file);
  Hasher hasher;
  for (const std::string_view part :
       {mapped.bytes().substr(0, skipFrom), mapped.bytes().substr(skipFrom + skipped)}) {
    for (size_t first = 0; first < part.size(); first += blockBytes) {
      hasher.add(part.substr(first, blockBytes));
      mapped.evict(part.substr(first, blockBytes));
    }
  }
  return hasher.digits();
}

} // namespace gptc
