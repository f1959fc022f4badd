#include "support/system/Output.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/FileHash.h"
#include "support/system/Files.h"

#include <map>
#include <sstream>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

namespace {

constexpr const char *forceAdvice = "; name another, or add --force to replace it";
constexpr const char *edited = " has been edited since gptc wrote it";
constexpr const char *listName = "gptc-files.txt";

/// Maps each file's path, relative to the folder, to its hash.
using FileHashes = std::map<std::string, std::string>;

FileHashes hashFolder(const fs::path &folder, bool contents) {
  FileHashes hashes;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder))
    if (entry.is_regular_file())
      hashes[entry.path().lexically_relative(folder)] = contents ? hashFile(entry) : "";
  return hashes;
}

FileHashes readList(const fs::path &file) {
  FileHashes hashes;
  std::istringstream lines(isPresent(file) ? readFile(file) : "");
  for (std::string line; std::getline(lines, line);)
    if (line.find("  ") == hashDigits && staysInFolder(line.substr(hashDigits + 2)))
      hashes[line.substr(hashDigits + 2)] = line.substr(0, hashDigits);
  return hashes;
}

/// Moves the files of `draft` into the folder.
void merge(const fs::path &draft, const FolderOutput &output) {
  const fs::path &folder = output.path;
  const FileHashes before = readList(folder / listName), after = hashFolder(draft, output.listed);
  FileHashes touched = after;
  touched.insert(before.begin(), before.end());
  for (const char *name : output.outdated)
    touched.try_emplace(name);
  for (const auto &[name, hash] : touched) {
    const fs::path file = folder / name;
    if (!isPresent(file))
      continue;
    if (fs::is_directory(fs::symlink_status(file)))
      throw InputError(strFormat("{} is a folder, where a file must go; move it away", file));
    if (output.force)
      continue;
    const std::string found = hashFile(file);
    if (found != hash && !(before.contains(name) && found == before.at(name)))
      throw InputError(strFormat("{}{}; give -o another folder, or add --force to replace it", file,
                                 before.contains(name) ? edited : " is not gptc's"));
  }

  std::string list;
  for (const auto &[name, hash] : touched) {
    if (!after.contains(name)) {
      if (isPresent(folder / name)) // A damaged list may hold invalid file names.
        fs::remove(folder / name);
      continue;
    }
    makeFolder((folder / name).parent_path());
    renameDurably(draft / name, folder / name);
    list += strFormat("{}  {}\n", hash, name);
  }
  if (output.listed)
    writeFileAtomically(folder / listName, list);
}

} // namespace

Output::Output(std::string option, fs::path path, std::string kind, bool force)
    : option(std::move(option)), file(std::move(path)), kind(std::move(kind)), force(force) {
  requireReplaceable();
}

void Output::requireReplaceable() const {
  std::error_code error;
  const std::string name = strFormat("{} {}", option, file);
  if (!file.has_filename() || fs::is_directory(file, error))
    throw InputError(name + " is a folder; name the file to write");
  if (!isPresent(file))
    return;
  if (!fs::is_regular_file(file, error))
    throw InputError(name + " is not a regular file; name another");
  if (force || fs::is_empty(file, error))
    return;
  const std::optional<Seal> found = Seal::of(file);
  if (!found || found->kind != kind)
    throw InputError(
        strFormat("{} already holds something other than gptc's {}{}", name, kind, forceAdvice));
  if (!found->intact)
    throw InputError(strFormat("{}{}{}", name, edited, forceAdvice));
}

const Output &Output::requireFolder() const {
  std::error_code error;
  if (const fs::path folder = fs::absolute(file).parent_path(); !fs::is_directory(folder, error))
    throw InputError(strFormat("{} {}: there is no folder {}", option, file, folder));
  return *this;
}

void Output::protect(const fs::path &input, std::string_view name) const {
  std::error_code error;
  const bool within = fs::is_regular_file(file, error) &&
                      fs::equivalent(file, input / file.filename(), error) && !Seal::of(file);
  if (within || fs::equivalent(file, input, error))
    throw InputError(strFormat("{} {} would overwrite {}; name another file", option, file, name));
}

void Output::write(std::string bytes) const {
  requireReplaceable();
  writeFileAtomically(file, sealed(std::move(bytes)));
}

void Output::commit(const fs::path &draft) const {
  sealFile(draft);
  requireReplaceable();
  renameDurably(draft, file);
}

void Output::remove() const {
  requireReplaceable();
  fs::remove(file);
}

void FolderOutput::write(const std::function<void(const fs::path &)> &fill) const {
  std::error_code ignored;
  const bool existed = isPresent(path);
  if (existed && !fs::is_directory(path, ignored))
    throw InputError(
        strFormat("-o {} already holds something, and is no folder; name another", path));
  if (!force && !listFolder(path).empty() && !(listed && isPresent(path / listName)))
    throw InputError(strFormat("-o {} already holds something; name a new or empty folder, or add "
                               "--force to replace the files of the same names",
                               path));

  // The draft goes inside the output folder, which may be a mount point: renames cannot cross one.
  const fs::path draft = path / strFormat("gptc.{}{}", ::getpid(), partialExtension);
  makeFolder(draft);
  try {
    fill(draft);
    merge(draft, *this);
  } catch (...) {
    fs::remove_all(draft, ignored);
    if (!existed)
      fs::remove(path, ignored);
    throw;
  }
  fs::remove_all(draft, ignored);
}

} // namespace gptc
