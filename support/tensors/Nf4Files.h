// NF4 matrices among the tensors of weights files.
#pragma once

#include "support/tensors/Nf4Matrix.h"

namespace gptc {

// A matrix has a row for each output. `transposed` says that its tensor has a column for each, as
// GPT-2's do. Failures throw `InputError`.

/// Shows each matrix that bitsandbytes saved as one tensor, of the weights that it stands for.
void findSavedNf4(TensorFiles &files, bool transposed);

/// The matrix that `files` holds in NF4, or else `tensor` quantized.
Nf4Matrix readAsNf4(const TensorFiles &files, const std::string &tensor, bool transposed,
                    Quantization quantization);

struct QuantizedTensor {
  std::string name;
  bool transposed;
  Quantization quantization;
};
/// Makes each of `tensors` read as a program sees it when it holds the tensor in NF4.
void roundToNf4(TensorFiles &files, std::span<const QuantizedTensor> tensors);

} // namespace gptc
