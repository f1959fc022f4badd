// Files in which one tensor holds a matrix of all of a layer's experts. gptc names a tensor for
// each expert and part instead, with a row for each output.
#pragma once

#include "support/tensors/TensorFiles.h"

namespace gptc {

/// After a layer's prefix, the files have `module` + "gate_up_proj" [experts, 2 × hidden, width]
/// and "down_proj" [experts, width, hidden]. Either may have a "_bias" twin, or be in MXFP4 or FP8.
struct StackedExperts {
  std::string module = "mlp.experts.";
  /// gptc's names are `ownModule`, the expert's number, a part, and ".weight" or ".bias".
  std::string ownModule = module;
  std::string gate = "gate_proj", up = "up_proj", down = "down_proj";
  /// Each matrix has a column for each output, unless it is in MXFP4.
  bool transposed = false;
  /// Gate and up outputs alternate. Otherwise all the gate's come first.
  bool interleaved = false;
};

/// Shows each stack as gptc's tensors, without reading it. An FP8 matrix gets its own scales, for
/// `expandFp8`. A stack of an impossible shape stays as it is. Failures throw `InputError`.
void separateExperts(TensorFiles &files, const StackedExperts &form);

/// The inverse, for the tensors of a whole model. Reading a stack holds one expert at a time.
void stackExperts(TensorFiles &files, const StackedExperts &form);

} // namespace gptc
