// Paths with wildcards.
#pragma once

#include <filesystem>
#include <vector>

namespace gptc {

bool hasWildcards(const std::filesystem::path &path);

/// The paths that match `pattern`, except folders, sorted bytewise. Within a component, `*`, `?`
/// and `[...]` work as in the shell; `**` matches any number of folders. A component that exists is
/// taken literally, even if it has wildcards. Throws `InputError` if a folder cannot be listed.
std::vector<std::filesystem::path> expandGlob(const std::filesystem::path &pattern);

} // namespace gptc
