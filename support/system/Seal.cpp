#include "support/system/Seal.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/FileHash.h"
#include "support/system/Files.h"

#include <fcntl.h>
#include <unistd.h>

namespace gptc {
namespace {

constexpr std::string_view sealMark = "gptc-seal:";

struct SealPlace {
  std::string_view kind;
  size_t hash; ///< The hash's byte offset.
};

std::optional<SealPlace> sealAt(std::string_view bytes, size_t mark) {
  if (mark == std::string_view::npos)
    return std::nullopt;
  const std::string_view rest = bytes.substr(mark + sealMark.size(), 2 * hashDigits);
  const size_t colon = rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (colon == std::string_view::npos || rest[colon] != ':' || rest.size() <= colon + hashDigits)
    return std::nullopt;
  return SealPlace{rest.substr(0, colon), mark + sealMark.size() + colon + 1};
}

/// Searches the end first, since a file that is sealed at its end may quote another seal earlier.
std::optional<SealPlace> findSeal(std::string_view bytes) {
  constexpr size_t headBytes = 1 << 20, tailBytes = 256;
  const size_t tail = bytes.size() - std::min(bytes.size(), tailBytes);
  const size_t last = bytes.substr(tail).rfind(sealMark);
  return sealAt(bytes, last != std::string_view::npos ? tail + last
                                                      : bytes.substr(0, headBytes).find(sealMark));
}

} // namespace

std::string blankSeal(std::string_view kind) {
  return strFormat("{}{}:{}", sealMark, kind, std::string(hashDigits, '0'));
}

std::string sealed(std::string bytes) {
  const std::string_view all = bytes;
  const size_t at = findSeal(all).value().hash;
  bytes.replace(at, hashDigits, hashOf({all.substr(0, at), all.substr(at + hashDigits)}));
  return bytes;
}

void sealFile(const std::filesystem::path &file) {
  const size_t at = findSeal(MappedFile(file).bytes()).value().hash;
  const std::string hash = hashFile(file, at, hashDigits);
  const Descriptor output(::open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (::pwrite(output.get(), hash.data(), hashDigits, static_cast<off_t>(at)) != hashDigits ||
      ::fsync(output.get()) != 0)
    throw RunError(strFormat("cannot write {}: {}", file, lastSystemError()));
}

std::optional<Seal> Seal::of(const std::filesystem::path &file) {
  const MappedFile mapped(file);
  const std::optional<SealPlace> place = findSeal(mapped.bytes());
  if (!place)
    return std::nullopt;
  return Seal{std::string(place->kind), mapped.bytes().substr(place->hash, hashDigits) ==
                                            hashFile(file, place->hash, hashDigits)};
}

} // namespace gptc
