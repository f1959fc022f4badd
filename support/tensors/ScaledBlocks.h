// Matrices that files hold as small floats, with a scale for each block. These functions show each
// as one tensor, which is expanded as it is read. Failures throw `InputError`.
#pragma once

#include "support/tensors/TensorFiles.h"

namespace gptc {

/// MXFP4: NAME_blocks [rows, blocks, 16] and NAME_scales [rows, blocks] become NAME.
void expandMxfp4(TensorFiles &files);

/// FP8: NAME is multiplied by NAME_scale_inv, which has one scale for each block of this size, or
/// one for the whole matrix. The last blocks may be smaller.
void expandFp8(TensorFiles &files, int64_t blockRows, int64_t blockColumns);

} // namespace gptc
