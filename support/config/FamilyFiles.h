// Translates between the tensors of a family's weights files and those that its builder names.
#pragma once

#include "support/config/ModelKeys.h"
#include "support/tensors/TensorFiles.h"

namespace gptc {

/// Gives published tensors the builder's names and shapes. The experts' are left to ExpertFiles.h.
void adoptOwnNames(TensorFiles &files, const FamilyKeys &family);
/// As `adoptOwnNames`, for an adapter. Throws `InputError` if it changes more than the text model.
void adoptAdapterNames(TensorFiles &files, const FamilyKeys &family,
                       const std::function<bool(const std::string &)> &isOwnName);
/// The inverse of `adoptOwnNames`, in the form that transformers saves, the experts included.
void adoptPublishedNames(TensorFiles &files, const FamilyKeys &family);

} // namespace gptc
