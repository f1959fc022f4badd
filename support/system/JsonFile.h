// Reads a whole machine-written JSON file.
#pragma once

#include "support/base/Json.h"

#include <filesystem>

namespace gptc {

/// Throws `InputError`, also for a file of over 100 MB.
nlohmann::json readJsonFile(const std::filesystem::path &file);

} // namespace gptc
