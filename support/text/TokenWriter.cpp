// Unlike `AtomicFile`, this writes the header last. Where O_TMPFILE works, the file has no name
// until then, so that a killed process leaves no gigabytes behind.
#include "support/text/TokenWriter.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/LlmcFormat.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

static bool isNarrow(int64_t vocabulary) { return vocabulary <= 65536; }

std::string tokenFileHeader(int64_t vocabulary, int64_t count) {
  const llmc::FileKind kind = isNarrow(vocabulary) ? llmc::narrow : llmc::wide;
  const bool fits = count <= INT32_MAX;
  const int32_t fields[] = {static_cast<int32_t>(kind.magic), kind.version,
                            fits ? static_cast<int32_t>(count) : 0};
  std::string header(llmc::headerBytes, '\0');
  std::memcpy(header.data(), fields, sizeof fields);
  if (!fits)
    std::memcpy(&header[llmc::longCountOffset], &count, sizeof count);
  return header;
}

static int create(const fs::path &temporary) {
  const int nameless =
      ::access("/proc/self/fd", X_OK) == 0
          ? ::open(temporary.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
          : -1;
  ::unlink(temporary.c_str());
  return nameless >= 0 ? nameless
                       : ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

TokenWriter::TokenWriter(fs::path path, int64_t vocabulary)
    : path(std::move(path)),
      temporary(strFormat("{}.{}.partial", fs::absolute(this->path), ::getpid())),
      vocabulary(vocabulary), file(create(temporary)) {
  if (file.get() < 0)
    fail();
}

TokenWriter::~TokenWriter() { ::unlink(temporary.c_str()); }

void TokenWriter::append(std::span<const int32_t> ids) {
  if (isNarrow(vocabulary)) {
    const std::vector<uint16_t> narrow(ids.begin(), ids.end());
    writeAt(llmc::headerBytes + 2 * written, narrow.data(), 2 * ids.size());
  } else {
    writeAt(llmc::headerBytes + 4 * written, ids.data(), 4 * ids.size());
  }
  written += std::ssize(ids);
}

const fs::path &TokenWriter::finish(std::string_view note) {
  writeAt(0, tokenFileHeader(vocabulary, written).data(), llmc::headerBytes);
  writeAt(tokenFileNoteOffset, note.data(), note.size());
  if (::fsync(file.get()) != 0)
    fail();
  if (::access(temporary.c_str(), F_OK) != 0 &&
      ::linkat(AT_FDCWD, strFormat("/proc/self/fd/{}", file.get()).c_str(), AT_FDCWD,
               temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail();
  return temporary;
}

void TokenWriter::writeAt(int64_t offset, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pwrite(file.get(), static_cast<const char *>(bytes) + done, size - done, offset + done);
    if (count >= 0)
      done += count;
    else if (errno != EINTR)
      fail();
  }
}

void TokenWriter::fail() const {
  const std::string reason = lastSystemError();
  throw RunError(strFormat("cannot write {}: {}", path, reason));
}

} // namespace gptc
