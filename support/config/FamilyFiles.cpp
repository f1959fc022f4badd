#include "support/config/FamilyFiles.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ExpertFiles.h"

#include <ranges>

namespace gptc {

static void renameTensors(TensorFiles &files, const FamilyKeys &family, bool toPublished) {
  std::map<std::string, std::string> sources;
  bool any = false;
  for (const std::string &name : files.shapes() | std::views::keys) {
    std::string renamed = name;
    for (const auto &[inFiles, own, exported] : family.files.renamed)
      if (const std::string &from = toPublished ? own : inFiles;
          name.starts_with(from) && (exported || !toPublished))
        renamed = (toPublished ? inFiles : own) + name.substr(from.size());
    // A tensor that files hold under both names keeps its own, and is then refused as unexpected.
    if (files.shapes().contains(renamed))
      renamed = name;
    any |= renamed != name;
    sources[renamed] = name;
  }
  if (any)
    files = files.select(sources);
}

/// PyTorch's depthwise convolution has weights of [channels, 1, taps].
static void reshapeConvolutions(TensorFiles &files, const FamilyKeys &family, bool toPublished) {
  if (!family.defaults.contains(keys::model::linearConvKernelDim))
    return;
  const auto before = std::make_shared<const TensorFiles>(files);
  for (const auto &tensor : before->shapes()) {
    std::vector<int64_t> shape = tensor.second;
    if (!tensor.first.ends_with(".linear_attn.conv1d.weight"))
      continue;
    if (toPublished)
      shape.insert(shape.begin() + 1, 1);
    else if (shape.size() == 3 && shape[1] == 1)
      shape.erase(shape.begin() + 1);
    files.compute(tensor.first, shape, {readerOf(before, tensor.first)});
  }
}

void adoptOwnNames(TensorFiles &files, const FamilyKeys &family) {
  renameTensors(files, family, /*toPublished=*/false);
  reshapeConvolutions(files, family, /*toPublished=*/false);
}

void adoptAdapterNames(TensorFiles &files, const FamilyKeys &family,
                       const std::function<bool(const std::string &)> &isOwnName) {
  adoptOwnNames(files, family);
  nameRouters(files, isOwnName);
  for (const std::string &name : files.shapes() | std::views::keys)
    for (const std::string &start : family.files.others)
      if (name.starts_with(start))
        throw InputError(strFormat("{}: '{}' is no part of the text model, which is all that gptc "
                                   "trains; merge this adapter with PEFT",
                                   files.origin(), name));
}

void adoptPublishedNames(TensorFiles &files, const FamilyKeys &family) {
  if (needsStackedExperts(family.name))
    stackExpertFiles(files, family.name);
  reshapeConvolutions(files, family, /*toPublished=*/true);
  renameTensors(files, family, /*toPublished=*/true);
}

} // namespace gptc
