// Files through POSIX calls, which say why they failed.
#include "support/Files.h"

#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

std::string lastSystemError() {
  std::string text = std::strerror(errno);
  text[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
  return text;
}

[[noreturn]] static void failToRead(const fs::path &path) {
  throw InputError(concat("cannot read ", path, ": ", lastSystemError()));
}

Descriptor::~Descriptor() {
  if (number >= 0)
    ::close(number);
}

std::string readFile(const fs::path &path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0)
    failToRead(path);
  std::string contents;
  char block[1 << 16];
  while (const ssize_t count = ::read(file.get(), block, sizeof block)) {
    if (count > 0)
      contents.append(block, count);
    else if (errno != EINTR)
      failToRead(path);
  }
  return contents;
}

MappedFile::MappedFile(const fs::path &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before we could refuse it.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0)
    failToRead(path);
  if (!S_ISREG(status.st_mode))
    throw InputError(concat("cannot read ", path, ": expected a file, found ",
                            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
  if (status.st_size == 0)
    return;
  void *mapping = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED)
    failToRead(path);
  data = static_cast<char *>(mapping);
  size = status.st_size;
}

MappedFile::~MappedFile() {
  if (data)
    ::munmap(data, size);
}

void MappedFile::evict(std::string_view part) const {
  // A fault also maps its neighbours, but none beyond its page table, which spans this much.
  constexpr size_t reach = size_t{2} << 20;
  const size_t offset = part.data() - data;
  const size_t begin = std::max<size_t>(offset / reach, 1) * reach - reach;
  const size_t end = std::min(size, offset + part.size() + reach);
  ::madvise(data + begin, end - begin, MADV_DONTNEED);
}

OutputFile::OutputFile(fs::path path)
    : path(std::move(path)),
      descriptor(::open(this->path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor.get() < 0)
    fail();
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor.get(), bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      fail();
  }
}

void OutputFile::sync() {
  if (::fsync(descriptor.get()) != 0)
    fail();
}

void OutputFile::fail() const {
  throw RunError(concat("cannot write ", path, ": ", lastSystemError()));
}

AtomicFile::AtomicFile(const fs::path &path)
    : path(path), temporary(concat(path, ".", ::getpid(), ".partial")), file(temporary) {}

AtomicFile::~AtomicFile() { ::unlink(temporary.c_str()); }

void AtomicFile::commit() {
  file.sync();
  if (::rename(temporary.c_str(), path.c_str()) != 0)
    throw RunError(concat("cannot write ", path, ": ", lastSystemError()));
}

void writeFileAtomically(const fs::path &path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

} // namespace gptc
