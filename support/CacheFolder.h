// Where executables and tokens are kept between runs.
#pragma once

#include <filesystem>

namespace gptc {

/// $GPTC_CACHE, else $XDG_CACHE_HOME/gptc, else ~/.cache/gptc, or its subfolder `part`. It is made
/// if need be; throws `InputError` if it cannot be.
std::filesystem::path cacheFolder(const std::filesystem::path &part = {});

} // namespace gptc
