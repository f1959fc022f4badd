// CRC-32C, the checksum of checkpoints and of TensorBoard's records.
#pragma once

#include <cstdint>
#include <string_view>

namespace gptc {

/// `before` is the checksum of the bytes that precede these.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

} // namespace gptc
