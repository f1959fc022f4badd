// Checks prepared conversations against a configuration, and fits them to its sequence length.
#pragma once

#include "support/data/Dataset.h"
#include "support/data/Selection.h"

namespace gptc {

/// Refuses conversations that were prepared with other or differing settings, or that
/// `data.too_long` refuses. Takes all of a run's entries, so that a refusal can name the length
/// that holds every record. Throws `InputError`.
void checkConversations(std::span<const DataEntry> entries, const Config &config);

/// Truncates or drops the set's records that are too long, and counts them in its notes.
void fitConversations(Dataset &dataset, const Config &config);

} // namespace gptc
