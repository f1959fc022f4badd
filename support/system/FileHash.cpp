#include "support/system/FileHash.h"

#include "support/base/Format.h"
#include "support/system/Files.h"

#include <memory>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gptc {
namespace {

class Hasher {
public:
  Hasher() { XXH3_128bits_reset(state.get()); }
  void add(std::string_view bytes) { XXH3_128bits_update(state.get(), bytes.data(), bytes.size()); }
  std::string digits() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
    return strFormat("{:0>16x}{:0>16x}", hash.high64, hash.low64);
  }

private:
  std::unique_ptr<XXH3_state_t> state = std::make_unique<XXH3_state_t>();
};

} // namespace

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
