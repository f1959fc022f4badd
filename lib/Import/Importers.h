// One function for each trainer. `flags` are the words of its own command line.
#pragma once

#include "Translation.h"

#include <filesystem>

namespace gptc {

void importNanoGpt(const std::optional<std::filesystem::path> &recipe,
                   std::span<const std::string> flags, Translation &out);
void importMegatron(std::span<const std::string> flags, Translation &out);
void importDeepSpeed(const std::filesystem::path &file, Translation &out);
void importAxolotl(const std::filesystem::path &file, Translation &out);
void importTorchTitan(const std::filesystem::path &file, std::span<const std::string> flags,
                      Translation &out);

} // namespace gptc
