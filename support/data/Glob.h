// Paths with wildcards.
#pragma once

#include <filesystem>
#include <vector>

namespace gptc {

bool hasWildcards(const std::filesystem::path &path);

/// What `pattern` matches, but for folders, sorted by bytes. Within a name, `*`, `?` and `[...]`
/// are the shell's; `**` is any number of folders. A name that exists stands for itself, whatever
/// its characters. Throws `InputError` for a folder that cannot be listed.
std::vector<std::filesystem::path> expandGlob(const std::filesystem::path &pattern);

} // namespace gptc
