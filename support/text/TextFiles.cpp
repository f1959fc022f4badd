// The token cache. KEY.bin holds the tokens of one text's bytes under one tokenizer and one set of
// options, and KEY.sum its hash. A large file's hash is remembered in a .hash file, named after
// what the file system says of it, and its characters in an .alphabet file. Each appears by a
// rename, and any may be deleted.
#include "support/text/TextFiles.h"

#include "support/CacheFolder.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Machine.h"
#include "support/text/Stream.h"
#include "support/text/TokenWriter.h"

#include <cerrno>
#include <fcntl.h>
#include <iomanip>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Raise it when a text would get other ids.
constexpr int cacheVersion = 1;
/// A smaller file is quick to read again.
constexpr int64_t rememberedFrom = 16 << 20;

std::string toHex(XXH128_hash_t hash) {
  return concat(std::hex, std::setfill('0'), std::setw(16), hash.high64, std::setw(16), hash.low64);
}

std::string hashOf(const std::string &text) {
  return toHex(XXH3_128bits(text.data(), text.size()));
}

struct stat statusOf(const fs::path &file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0)
    throw InputError(concat("cannot read ", file, ": ", lastSystemError()));
  if (S_ISDIR(status.st_mode))
    throw InputError(concat("cannot read ", file, ": expected a file, found a folder"));
  if (!S_ISREG(status.st_mode))
    throw InputError(concat("cannot read ", file, " twice: it is a pipe or a device; save it to a",
                            " file first"));
  return status;
}

/// No program can write to a file and keep its ctime.
std::string stampOf(const struct stat &status) {
  return concat(status.st_dev, " ", status.st_ino, " ", status.st_size, " ", status.st_mtim.tv_sec,
                ".", status.st_mtim.tv_nsec, " ", status.st_ctim.tv_sec, ".",
                status.st_ctim.tv_nsec);
}

/// A write within the same tick of the file system's clock would leave the stamp as it is.
void awaitNextTick(const struct stat &status) {
  using namespace std::chrono;
  const nanoseconds tick = status.st_ctim.tv_nsec == 0 ? 2s : 20ms;
  const nanoseconds age = system_clock::now().time_since_epoch() - seconds(status.st_ctim.tv_sec) -
                          nanoseconds(status.st_ctim.tv_nsec);
  std::this_thread::sleep_for(std::min(tick, tick - age));
}

std::string readHash(const fs::path &file) {
  const Descriptor input(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const auto state = std::make_unique<XXH3_state_t>();
  XXH3_128bits_reset(state.get());
  std::vector<char> block(256 << 10);
  while (const ssize_t count =
             input.get() < 0 ? -1 : ::read(input.get(), block.data(), block.size())) {
    if (count > 0)
      XXH3_128bits_update(state.get(), block.data(), count);
    else if (errno != EINTR)
      throw InputError(concat("cannot read ", file, ": ", lastSystemError()));
  }
  return toHex(XXH3_128bits_digest(state.get()));
}

std::string readIfThere(const fs::path &file) {
  std::error_code error;
  return fs::exists(file, error) ? readFile(file) : "";
}

/// Waits until no other process has its turn. The cache is right without this, so a file system
/// that has no locks is no error.
class Turn {
public:
  explicit Turn(const fs::path &path)
      : file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    while (!(held = ::flock(file.get(), LOCK_EX) == 0) && errno == EINTR) {
    }
  }

  bool held = false;

private:
  Descriptor file;
};

/// None if the note is missing or damaged.
std::optional<std::string> readNote(const fs::path &file) {
  const std::string note = readIfThere(file);
  const std::string body = note.substr(note.find('\n') + 1);
  return note.starts_with(hashOf(body)) ? std::optional(body) : std::nullopt;
}

/// A note only saves time, so a full disk must not fail a run whose tokens are cached.
void writeNote(const fs::path &file, const std::string &body) {
  try {
    writeFileAtomically(file, hashOf(body) + '\n' + body);
  } catch (const RunError &) { // NOLINT(bugprone-empty-catch)
  }
}

std::string hashOfFile(const fs::path &file, const fs::path &cache) {
  const struct stat status = statusOf(file);
  if (status.st_size < rememberedFrom)
    return readHash(file);
  const std::string stamp = stampOf(status);
  const std::string note = cache / hashOf(concat(fs::absolute(file), " ", stamp));
  const Turn turn(note + ".lock");
  if (const std::optional<std::string> known = readNote(note + ".hash"))
    return *known;
  awaitNextTick(status);
  std::string hash = readHash(file);
  if (stampOf(statusOf(file)) == stamp)
    writeNote(note + ".hash", hash);
  return hash;
}

std::string describeDocuments(const TextSource &source, const fs::path &cache) {
  return concat(cacheVersion, " ", hashOfFile(source.path, cache),
                source.jsonLines ? " " + source.field : "");
}

std::string cachedAlphabet(const TextSource &source) {
  if (statusOf(source.path).st_size < rememberedFrom)
    return alphabetOf(source);
  const fs::path cache = cacheFolder("tokens");
  const std::string documents = describeDocuments(source, cache);
  const fs::path note = cache / (hashOf(documents) + ".alphabet");
  if (const std::optional<std::string> known = readNote(note))
    return *known;
  std::string alphabet = alphabetOf(source);
  if (describeDocuments(source, cache) == documents)
    writeNote(note, alphabet);
  return alphabet;
}

/// What killed writers left, on a file system where `TokenWriter` needs a name.
void removePartialFiles(const fs::path &cache, const std::string &key) {
  std::error_code error;
  for (const fs::path &file : fs::directory_iterator(cache, error))
    if (file.extension() == ".partial" && file.filename().native().starts_with(key))
      fs::remove(file, error);
}

} // namespace

Tokenizer charactersOf(std::span<const fs::path> texts, const TextOptions &options) {
  std::vector<TextSource> sources;
  sources.reserve(texts.size());
  for (const fs::path &text : texts)
    sources.emplace_back(text, options);
  return joinAlphabets(sources, cachedAlphabet);
}

fs::path cachedTokenFile(const fs::path &text, const Tokenizer &tokenizer,
                         const TextOptions &options) {
  const TextSource source(text, options);
  const fs::path cache = cacheFolder("tokens");
  const std::string documents = describeDocuments(source, cache);
  const std::string key =
      hashOf(concat(tokenizer.fingerprint(), " ", source.appendEos, " ", documents));
  fs::path tokens = cache / (key + ".bin");
  const fs::path sum = cache / (key + ".sum");
  const auto isWhole = [&] {
    std::error_code error;
    return fs::exists(sum, error) && fs::exists(tokens, error) &&
           readIfThere(sum) == hashOfFile(tokens, cache);
  };
  if (isWhole())
    return tokens;
  const Turn turn(cache / (key + ".lock"));
  if (isWhole())
    return tokens;
  if (turn.held)
    removePartialFiles(cache, key);

  try {
    TokenWriter writer(tokens, tokenizer.size());
    tokenizeTexts({&source, 1}, tokenizer, std::bind_front(&TokenWriter::append, &writer),
                  usableCores());
    if (describeDocuments(source, cache) != documents)
      throw InputError(concat(text, " changed while it was being tokenized; try again"));
    writer.commit();
    writeFileAtomically(sum, hashOfFile(tokens, cache));
  } catch (const RunError &error) {
    throw RunError(concat(error.what(), "; make room for the tokens of ", text,
                          ", or set GPTC_CACHE to another folder"));
  }
  return tokens;
}

} // namespace gptc
