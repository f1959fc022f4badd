// CRC-32C, the checksum of checkpoints and of TensorBoard's records.
#pragma once

#include <cstdint>
#include <string_view>

namespace gptc {

/// To continue a checksum, pass that of the preceding bytes as `before`.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

} // namespace gptc
