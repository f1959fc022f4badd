// How each family's weights files hold its experts.
#pragma once

#include "support/tensors/TensorFiles.h"

namespace gptc {

/// Gives the experts and routers of a family's files the names that gptc's builder uses.
void readExpertFiles(TensorFiles &files, std::string_view modelType);

/// transformers 5 saves every family's router under one name. Gives each router the name that
/// published files had for it before, if the model has a tensor of that name.
void nameRouters(TensorFiles &files, const std::function<bool(const std::string &)> &isOwnName);

/// Whether transformers loads the family's experts only from stacked tensors.
bool needsStackedExperts(std::string_view modelType);
/// Gives a whole model's experts that form. The family must need it.
void stackExpertFiles(TensorFiles &files, std::string_view modelType);

} // namespace gptc
