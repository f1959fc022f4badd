// What `gptc plan` shows a reader.
#pragma once

#include "gptc/Driver/Plan.h"

#include <filesystem>

namespace gptc {

std::string reportAsText(const Plan &plan, bool withKernels);

/// Throws `InputError` if `file` cannot be written, or holds anything but an earlier page.
void checkPageDestination(const std::filesystem::path &file);
void writePage(const Plan &plan, const std::string &title, const std::filesystem::path &file);

} // namespace gptc
