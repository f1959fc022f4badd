#include "support/data/Selection.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Blend.h"
#include "support/system/Files.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Keeps the files that runs write out of the data.
class RunFilter {
public:
  explicit RunFilter(const fs::path &run) : run(run) {}

  /// Whether to skip `file`. A run's folder that is reached through a wildcard is skipped entirely.
  /// If the pattern names the folder literally, it may also hold data, so only the run's files are
  /// skipped.
  bool excludes(const fs::path &pattern, const fs::path &file) {
    fs::path folder;
    auto wanted = pattern.begin();
    bool named = true;
    for (const fs::path &name : file) {
      if (isRun(folder) && (!named || isRunFile(name)))
        return true;
      folder /= name;
      named = named && wanted != pattern.end() && *wanted == name;
      if (named)
        ++wanted;
    }
    return false;
  }

private:
  bool isRun(const fs::path &path) {
    const auto [known, isNew] = runs.try_emplace(path);
    const fs::path folder = path.empty() ? "." : path;
    if (std::error_code error; isNew)
      known->second = fs::equivalent(folder, run, error) ||
                      (isPresent(folder / runFiles::config) && isPresent(folder / runFiles::lock));
    return known->second;
  }

  const fs::path &run;
  std::map<fs::path, bool> runs;
};

struct Matches {
  DataSource source;
  DataPaths found;
};

std::vector<Matches> expandAll(std::span<const DataSource> sources, const fs::path &run) {
  if (sources.size() > Blend::maxSources && sources[0].weight)
    throw InputError(
        strFormat("a blend has {}, and at most {} can be weighted; group them by globs",
                  formatCount(ssize(sources), "source"), formatCount(Blend::maxSources)));
  RunFilter filter(run);
  std::vector<Matches> all;
  size_t files = 0;
  for (const DataSource &source : sources) {
    DataPaths found = DataPaths::expand(source.path);
    if (found.isGlob)
      std::erase_if(found.paths,
                    [&](const fs::path &file) { return filter.excludes(source.path, file); });
    if (found.paths.empty())
      throw InputError(
          strFormat("{} matches only the files of a run; check the pattern", source.path));
    files += found.paths.size();
    if (files > maxDataFiles)
      throw InputError(strFormat("with {}, a list has over {} files; merge them into fewer",
                                 source.path, formatCount(maxDataFiles)));
    all.push_back({source, std::move(found)});
  }
  return all;
}

std::vector<DataEntry> identify(const std::vector<Matches> &all) {
  std::vector<DataEntry> entries;
  entries.reserve(all.size());
  for (const auto &[source, found] : all)
    entries.push_back({source, DataFiles::identify(source.path, found.paths)});
  return entries;
}

/// Decides which set keeps a file that several of them match.
class Claims {
public:
  explicit Claims(const std::array<std::vector<Matches>, 3> &sets) {
    for (size_t set = 0; set < sets.size(); ++set)
      for (const Matches &entry : sets[set])
        for (const fs::path &file : entry.found.paths)
          if (filesOf[&entry].insert(FileId::of(file)).second)
            claims[FileId::of(file)].push_back({set, &entry});
  }

  /// The other set that takes `file` from this glob of `set`, if any. An explicitly named file
  /// wins, then a glob whose matches are a strict subset of the other glob's, and then the held-out
  /// set.
  std::optional<size_t> winner(size_t set, const Matches &entry, const fs::path &file) {
    for (const auto &[rivalSet, rival] : claims[FileId::of(file)])
      if (rivalSet != set && entry.found.isGlob &&
          (!rival->found.isGlob || isNarrower(*rival, entry) ||
           (set == 0 && !isNarrower(entry, *rival))))
        return rivalSet;
    return std::nullopt;
  }

private:
  bool isNarrower(const Matches &one, const Matches &other) {
    const auto [known, isNew] = narrower.try_emplace({&one, &other});
    if (isNew)
      known->second = filesOf[&one].size() < filesOf[&other].size() &&
                      std::ranges::includes(filesOf[&other], filesOf[&one]);
    return known->second;
  }

  std::map<FileId, std::vector<std::pair<size_t, const Matches *>>> claims;
  std::map<const Matches *, std::set<FileId>> filesOf;
  std::map<std::pair<const Matches *, const Matches *>, bool> narrower;
};

/// Refuses a file that is both trained on and held out. Identical lists are allowed as deliberate;
/// a partial overlap is a mistake.
void refuseLeaks(const DataSelection &selection) {
  std::array<std::map<FileId, fs::path>, 3> files;
  for (size_t set = 0; set < files.size(); ++set)
    for (const DataEntry &entry : selection[set])
      for (const fs::path &file : entry.files.paths)
        files[set].emplace(FileId::of(file), file);
  for (size_t set = 1; set < files.size(); ++set)
    for (const auto &[id, file] : files[set])
      if (files[0].contains(id) &&
          !std::ranges::equal(files[0] | std::views::keys, files[set] | std::views::keys))
        throw InputError(strFormat("{} is in both 'data.train' and '{}', so it would not be held "
                                   "out; remove it from one of them",
                                   file, dataKeys[set]));
}

} // namespace

std::vector<DataEntry> allEntries(const DataSelection &data) {
  std::vector<DataEntry> all;
  for (const std::vector<DataEntry> &set : data)
    all.insert(all.end(), set.begin(), set.end());
  return all;
}

std::vector<DataEntry> selectFiles(std::span<const DataSource> sources, const fs::path &run) {
  return identify(expandAll(sources, run));
}

DataSelection selectData(const Config &config, const fs::path &run) {
  std::array<std::vector<Matches>, 3> sets;
  for (size_t set = 0; set < sets.size(); ++set)
    sets[set] = expandAll(config[dataKeys[set]], run);
  Claims claims(sets);

  DataSelection selection;
  for (size_t set = 0; set < sets.size(); ++set) {
    for (Matches &entry : sets[set]) {
      std::string_view rival;
      std::erase_if(entry.found.paths, [&](const fs::path &file) {
        const std::optional<size_t> winner = claims.winner(set, entry, file);
        if (winner)
          rival = dataKeys[*winner];
        return winner.has_value();
      });
      if (entry.found.paths.empty())
        throw InputError(strFormat("'{}' has {}, whose files all belong to '{}'; give each set "
                                   "files of its own, or use 'data.split'",
                                   dataKeys[set], entry.source.path, rival));
    }
    selection[set] = identify(sets[set]);
  }
  refuseLeaks(selection);
  return selection;
}

} // namespace gptc
