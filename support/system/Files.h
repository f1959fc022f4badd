// Reading, mapping and writing files. What cannot be read is an `InputError`; what cannot be
// written is a `RunError`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <sys/stat.h>
#include <vector>

namespace gptc {

/// The system's message for `errno`, in lowercase.
std::string lastSystemError();

/// Owns a file descriptor. A negative number means no descriptor.
class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor();

  int get() const { return number; }

private:
  int number;
};

/// Whether `path` exists. Also true for a dangling symlink.
bool isPresent(const std::filesystem::path &path);
/// Identifies a file, whichever path leads to it. All zeros if the file does not exist.
struct FileId {
  uint64_t device, inode;

  static FileId of(const std::filesystem::path &path);
  auto operator<=>(const FileId &) const = default;
};

/// The folder's entries, sorted. Empty if there is no such folder.
std::vector<std::filesystem::path> listFolder(const std::filesystem::path &folder);
/// Whether the untrusted relative path `name` stays inside the folder that it is appended to.
bool staysInFolder(const std::string &name);

/// Also reads pipes and the files of /proc.
std::string readFile(const std::filesystem::path &path);

/// A regular file, mapped read-only. If it is truncated while mapped, or its disk fails, touching
/// the lost bytes ends the process with a message and status 1.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data, size}; }
  /// Takes the pages around a part of `bytes()` out of the resident set. They stay readable.
  void evict(std::string_view part) const;
  /// Throws `RunError` if the file has been written to since it was mapped. Deleting it, or
  /// renaming another file over it, does not change the mapped bytes. Allocates nothing.
  void requireUnchanged() const;

  const std::filesystem::path path;

private:
  struct stat status{};
  char *data = nullptr;
  size_t size = 0;
};

/// A file that is written without buffering or allocating.
class OutputFile {
public:
  /// Creates the file, or truncates it to its first `keptBytes`.
  explicit OutputFile(std::filesystem::path path, int64_t keptBytes = 0);

  void write(std::string_view bytes);
  /// Returns once the bytes are on the disk.
  void sync();

private:
  [[noreturn]] void fail() const;

  std::filesystem::path path;
  Descriptor descriptor;
};

/// A file that has no name and is only in memory.
struct MemoryFile {
  /// Whether the programs that this process starts have the file open too.
  enum Sharing { Private, Inherited };

  MemoryFile(std::string_view bytes, Sharing sharing);
  /// Opens the file anew, in any process that has it open.
  std::string path() const;

  const Descriptor descriptor;
};

/// The extension of a file or folder that is still being written.
inline constexpr const char *partialExtension = ".partial";

/// Creates `folder` and its parents, unless they exist.
void makeFolder(const std::filesystem::path &folder);
/// Returns once the new name is on the disk.
void renameDurably(const std::filesystem::path &from, const std::filesystem::path &to);

/// A file that appears whole on `commit`, or not at all.
class AtomicFile {
public:
  explicit AtomicFile(const std::filesystem::path &path);
  ~AtomicFile();

  void write(std::string_view bytes) { file.write(bytes); }
  void commit();
  /// An alternative to `commit`: the file's temporary path, valid until this object is destroyed.
  const std::filesystem::path &draft() const { return temporary; }

private:
  std::filesystem::path path, temporary;
  OutputFile file;
};

void writeFileAtomically(const std::filesystem::path &path, std::string_view bytes);

/// Expands a leading `~/` to the home folder, as a shell would. Other paths are unchanged.
std::filesystem::path expandHome(const std::string &path);

} // namespace gptc
