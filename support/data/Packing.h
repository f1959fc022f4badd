// Packs whole records into sequences, with little padding.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gptc {

/// Returns the number of each record's sequence. Sequences are numbered in the order of their first
/// records. Each length is from 1 to `capacity`. A resumed run needs the same result as before, so
/// changing it needs a migration.
std::vector<int64_t> packIntoSequences(std::span<const int64_t> lengths, int64_t capacity);

} // namespace gptc
