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

/// The system's words for `errno`, in lowercase.
std::string lastSystemError();

/// Owns a file descriptor; a negative one is none.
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

/// Also true of a link that leads nowhere.
bool isPresent(const std::filesystem::path &path);
/// The same for every name of a file, and zeros if there is none.
struct FileId {
  uint64_t device, inode;

  static FileId of(const std::filesystem::path &path);
  auto operator<=>(const FileId &) const = default;
};

/// Sorted; empty if there is no such folder.
std::vector<std::filesystem::path> listFolder(const std::filesystem::path &folder);
/// Whether `name`, which comes from a file, names something below the folder that it is joined to.
bool staysInFolder(const std::string &name);

/// Also reads pipes and the files of /proc.
std::string readFile(const std::filesystem::path &path);

/// A regular file, mapped read-only. If it is cut short meanwhile, or its disk fails, touching the
/// lost bytes ends the process with a message and status 1.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data, size}; }
  /// Takes the pages around a part of `bytes()` out of the resident set. They stay readable.
  void evict(std::string_view part) const;
  /// Throws `RunError` if the file has been written to since it was mapped. Deleting it, or giving
  /// its name to another, leaves the mapped bytes as they are. Allocates nothing.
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
  /// Creates the file, or cuts it to its first `keptBytes`.
  explicit OutputFile(std::filesystem::path path, int64_t keptBytes = 0);

  void write(std::string_view bytes);
  /// Returns once the bytes are on the disk.
  void sync();

private:
  [[noreturn]] void fail() const;

  std::filesystem::path path;
  Descriptor descriptor;
};

/// Ends the name of what is still being written.
inline constexpr const char *partialExtension = ".partial";

/// Creates it, with its parents, unless it exists.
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
  /// Instead of that: the file under its temporary name, which lasts as long as this.
  const std::filesystem::path &draft() const { return temporary; }

private:
  std::filesystem::path path, temporary;
  OutputFile file;
};

void writeFileAtomically(const std::filesystem::path &path, std::string_view bytes);

/// `~/a` with the home folder in place of `~`, as a shell would have it. Any other path stays.
std::filesystem::path expandHome(const std::string &path);

} // namespace gptc
