// Uses POSIX calls, because they report why they failed.
#include "support/system/Files.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <set>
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
  throw InputError(strFormat("cannot read {}: {}", path, lastSystemError()));
}

[[noreturn]] static void failToWrite(const fs::path &path) {
  throw RunError(strFormat("cannot write {}: {}", path, lastSystemError()));
}

Descriptor::~Descriptor() {
  if (number >= 0)
    ::close(number);
}

bool isPresent(const fs::path &path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

FileId FileId::of(const fs::path &path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 && errno != ENOENT && errno != ENOTDIR)
    failToRead(path);
  return {status.st_dev, status.st_ino};
}

std::vector<fs::path> listFolder(const fs::path &folder) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error && error != std::errc::no_such_file_or_directory &&
      error != std::errc::not_a_directory) {
    errno = error.value();
    failToRead(folder);
  }
  std::ranges::sort(entries);
  return entries;
}

bool staysInFolder(const std::string &name) {
  const fs::path path = name;
  return path.has_filename() && path.is_relative() && name.find('\0') == std::string::npos &&
         std::find(path.begin(), path.end(), "..") == path.end();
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

namespace {

/// A registry of all mappings, so that a SIGBUS can be attributed to a file.
struct Mappings {
  std::mutex mutex; ///< No mapping is accessed under this lock, so the SIGBUS handler may take it.
  std::set<const MappedFile *> files;
  struct sigaction previous{};

  /// It is never destroyed, since threads and statics may outlive it.
  static Mappings &get() {
    static Mappings &all = *new Mappings;
    return all;
  }

  Mappings() {
    struct sigaction action{};
    action.sa_sigaction = onBusError;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &previous);
  }

  static void onBusError(int, siginfo_t *fault, void *) {
    const std::lock_guard lock(get().mutex);
    const auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
    for (const MappedFile *file : get().files) {
      if (address - reinterpret_cast<uintptr_t>(file->bytes().data()) >= file->bytes().size())
        continue;
      for (const char *part : {"error: ", file->path.c_str(),
                               " was cut short, or became unreadable, while it was in use\n"})
        std::ignore = ::write(STDERR_FILENO, part, std::strlen(part));
      ::_exit(1);
    }
    ::sigaction(SIGBUS, &get().previous, nullptr);
    ::raise(SIGBUS);
  }
};

} // namespace

MappedFile::MappedFile(const fs::path &path) : path(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before we could refuse it.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0)
    failToRead(path);
  if (!S_ISREG(status.st_mode))
    throw InputError(strFormat("cannot read {}: expected a file, found {}", path,
                               S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
  if (status.st_size == 0)
    return;
  void *mapping = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapping == MAP_FAILED)
    failToRead(path);
  data = static_cast<char *>(mapping);
  size = status.st_size;
  const std::lock_guard lock(Mappings::get().mutex);
  Mappings::get().files.insert(this);
}

MappedFile::~MappedFile() {
  if (!data)
    return;
  const std::lock_guard lock(Mappings::get().mutex);
  Mappings::get().files.erase(this);
  ::munmap(data, size);
}

void MappedFile::requireUnchanged() const {
  struct stat now{};
  if (::stat(path.c_str(), &now) != 0 || now.st_ino != status.st_ino || now.st_dev != status.st_dev)
    return;
  if (now.st_size != status.st_size || now.st_mtim.tv_sec != status.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status.st_mtim.tv_nsec)
    throw RunError(strFormat("{} was written to, or touched, while it was in use; restore it if it "
                             "has changed, and start again",
                             path));
}

void MappedFile::evict(std::string_view part) const {
  // A page fault also maps neighbouring pages, but only within one page table, which spans this
  // much.
  constexpr size_t reach = size_t{2} << 20;
  const size_t offset = part.data() - data;
  const size_t begin = std::max<size_t>(offset / reach, 1) * reach - reach;
  const size_t end = std::min(size, offset + part.size() + reach);
  ::madvise(data + begin, end - begin, MADV_DONTNEED);
}

OutputFile::OutputFile(fs::path path, int64_t keptBytes)
    : path(std::move(path)),
      descriptor(::open(this->path.c_str(),
                        O_WRONLY | O_CREAT | O_CLOEXEC | (keptBytes ? O_APPEND : O_TRUNC), 0666)) {
  if (descriptor.get() < 0 || (keptBytes && ::ftruncate(descriptor.get(), keptBytes) != 0))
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

void OutputFile::fail() const { failToWrite(path); }

void makeFolder(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  errno = error.value();
  if (error)
    failToWrite(folder);
}

void renameDurably(const fs::path &from, const fs::path &to) {
  if (::rename(from.c_str(), to.c_str()) != 0)
    failToWrite(to);
  // Some file systems cannot fsync a folder, and a folder without read permission cannot be opened.
  const Descriptor folder(::open(fs::absolute(to).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.get() >= 0 && ::fsync(folder.get()) != 0 && errno != EINVAL)
    failToWrite(to);
}

AtomicFile::AtomicFile(const fs::path &path)
    : path(path), temporary(strFormat("{}.{}{}", path, ::getpid(), partialExtension)),
      file(temporary) {}

AtomicFile::~AtomicFile() { ::unlink(temporary.c_str()); }

void AtomicFile::commit() {
  file.sync();
  renameDurably(temporary, path);
}

MemoryFile::MemoryFile(std::string_view bytes, Sharing sharing)
    : descriptor(::memfd_create("gptc", sharing == Private ? MFD_CLOEXEC : 0)) {
  if (descriptor.get() < 0)
    throw RunError("cannot make a file in memory: " + lastSystemError());
  OutputFile(path()).write(bytes);
}

std::string MemoryFile::path() const { return strFormat("/proc/self/fd/{}", descriptor.get()); }

void writeFileAtomically(const fs::path &path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

fs::path expandHome(const std::string &path) {
  const char *home = std::getenv("HOME");
  return path.starts_with("~/") && home && *home ? home + path.substr(1) : path;
}

} // namespace gptc
