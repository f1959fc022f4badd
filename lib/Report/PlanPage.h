// The page that `gptc plan --html` writes.
#pragma once

#include <string>

namespace gptc {

/// One HTML page, which runs no script and loads nothing. `json` is what `gptc plan --json` prints,
/// and also:
///
/// - `timeline`: for each launch of the last micro-batch and the update, the `seconds` at which it
///   starts, its `phase`, and the live `scratch` and `host_scratch`. A last entry marks the end.
/// - `fusions`: for each generated `kernel`, the model's `ops` that it computes.
/// - `schedule`: when each task of a pipeline runs.
/// - `longest_sequence_note`: what limits the length, in words.
std::string renderPlanPage(std::string_view json, const std::string &title);

} // namespace gptc
