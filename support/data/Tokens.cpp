// Token files and tokenized texts.
#include "support/data/Tokens.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Random.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

namespace gptc {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "files are read in place");

struct Tokens::Storage {
  fs::path path;
  int64_t vocabulary = 0;
  std::optional<MappedFile> file;
  std::vector<uint16_t> encoded; ///< If there is no file.
};

[[noreturn]] static void refuseFormat(const fs::path &path, const char *format) {
  throw InputError(concat(path, ": ", format, " are not supported yet; use one plain text, or one",
                          " .bin file of uint16 tokens with no header"));
}

DataFormat dataFormat(const fs::path &path) {
  const auto exists = [](const fs::path &file) {
    std::error_code error;
    return fs::exists(file, error);
  };
  const fs::path extension = path.extension();
  if (!exists(path) && path.native().find_first_of("*?[") != std::string::npos)
    refuseFormat(path, "globs");
  if (extension == ".idx" || (!exists(path) && exists(concat(path, ".idx"))) ||
      (extension == ".bin" && exists(fs::path(path).replace_extension(".idx"))))
    refuseFormat(path, "Megatron datasets");
  if (extension == ".jsonl")
    refuseFormat(path, "JSON Lines files");
  for (const char *packed : {".gz", ".zst", ".xz", ".bz2", ".zip", ".parquet", ".arrow", ".npy"})
    if (extension == packed)
      refuseFormat(path, concat(packed, " files").c_str());
  return extension == ".bin" ? DataFormat::TokenFile : DataFormat::Text;
}

/// Whether every second id is tiny while the others are not, as the halves of wider ids would be.
static bool looksWider(std::span<const uint16_t> ids) {
  constexpr size_t fewest = 1024, most = 65536;
  if (ids.size() < fewest || ids.size() % 2 != 0)
    return false;
  uint16_t largest[2] = {};
  for (size_t i = 0; i < std::min(ids.size(), most); ++i)
    largest[i % 2] = std::max(largest[i % 2], ids[i]);
  return largest[1] < 4 && largest[0] >= 16;
}

Tokens Tokens::fromFile(const fs::path &path, int64_t vocabulary) {
  const auto storage = std::make_shared<Storage>();
  storage->path = path;
  storage->vocabulary = vocabulary;
  const std::string_view bytes = storage->file.emplace(path).bytes();

  int32_t magic = 0;
  if (bytes.size() >= sizeof magic)
    std::memcpy(&magic, bytes.data(), sizeof magic);
  if (magic == 20240520 || magic == 20240801)
    refuseFormat(path, "token files with llm.c's header");
  if (bytes.size() % 2 != 0)
    throw InputError(concat(path, ": expected uint16 tokens, but the file has an odd number of",
                            " bytes, ", bytes.size(), "; it is truncated, or in another format"));

  Tokens tokens;
  tokens.storage = storage;
  tokens.ids = {reinterpret_cast<const uint16_t *>(bytes.data()), bytes.size() / 2};
  if (looksWider(tokens.ids))
    throw InputError(concat(path, ": expected uint16 tokens, but the file seems to hold 32-bit or",
                            " 64-bit ones; write it with astype(numpy.uint16)"));
  tokens.checkAhead();
  return tokens;
}

Tokens Tokens::fromText(const fs::path &path, const Tokenizer &tokenizer) {
  const auto storage = std::make_shared<Storage>();
  storage->path = path;
  storage->vocabulary = tokenizer.size();
  const std::vector<int32_t> ids = tokenizer.encode(MappedFile(path).bytes(), path);
  storage->encoded.assign(ids.begin(), ids.end());
  Tokens tokens;
  tokens.storage = storage;
  tokens.ids = storage->encoded;
  return tokens;
}

const fs::path &Tokens::path() const { return storage->path; }

Tokens Tokens::slice(int64_t first, int64_t count) const {
  Tokens part = *this;
  part.ids = ids.subspan(first, count);
  return part;
}

void Tokens::read(int64_t first, std::span<int32_t> destination) const {
  const std::span<const uint16_t> part = ids.subspan(first, destination.size());
  check(part);
  std::ranges::copy(part, destination.begin());
  evict(part);
}

uint64_t Tokens::fingerprint() const {
  uint64_t hash = ids.size();
  for (const uint16_t id : leadingIds())
    hash = hash * 0x100000001B3ULL + id;
  evict(leadingIds());
  return mix64(hash);
}

std::span<const uint16_t> Tokens::leadingIds() const {
  return ids.first(std::min(ids.size(), size_t{1} << 24));
}

void Tokens::checkAhead() const {
  if (storage->vocabulary > UINT16_MAX)
    return;
  constexpr size_t blocks = 128, blockIds = 1 << 20;
  const size_t stride = std::max(blockIds, (ids.size() + blocks - 1) / blocks);
  for (size_t first = 0; first < ids.size(); first += stride) {
    const auto block = ids.subspan(first, std::min(blockIds, ids.size() - first));
    check(block);
    evict(block);
  }
}

void Tokens::check(std::span<const uint16_t> part) const {
  const int64_t vocabulary = storage->vocabulary;
  uint16_t largest = 0; // Unlike a search, this loop is vectorised.
  for (const uint16_t id : part)
    largest = std::max(largest, id);
  if (largest < vocabulary)
    return;
  const auto bad = std::ranges::find_if(part, [=](uint16_t id) { return id >= vocabulary; });
  const int64_t offset = reinterpret_cast<const char *>(&*bad) - storage->file->bytes().data();
  throw InputError(concat(path(), ": token ", *bad, " at index ", offset / 2, " (byte offset ",
                          offset, ") is outside the vocabulary of ", vocabulary,
                          "; raise 'model.vocab_size', or check that the file holds uint16 ids"));
}

void Tokens::evict(std::span<const uint16_t> part) const {
  if (storage->file)
    storage->file->evict({reinterpret_cast<const char *>(part.data()), part.size_bytes()});
}

} // namespace gptc
