#include "ParameterGlobs.h"

#include "support/base/Suggest.h"

#include <fnmatch.h>

using namespace mlir;

namespace gptc {

ParameterGlobs::ParameterGlobs(ModuleOp module, StringRef key, ArrayRef<std::string> globs)
    : nowhere(UnknownLoc::get(module.getContext())), key(key), globs(globs) {
  if (auto files = module->getAttrOfType<gpt::FileNamesAttr>(gpt::fileNamesAttrName))
    optionalPrefix = files.getPrefix();
}

bool ParameterGlobs::isNamed(StringRef name) {
  names.push_back(name.str());
  bool named = false;
  for (const std::string &glob : globs) {
    if (fnmatch(glob.c_str(), names.back().c_str(), 0) == 0) {
      used.insert(glob);
      named = true;
    }
  }
  return named;
}

FailureOr<bool> ParameterGlobs::match(gpt::StateOp parameter) {
  SmallVector<StringRef> named, unnamed;
  for (const gpt::ExternalAttr tensor : parameter.getFileTensors()) {
    StringRef bare = tensor.getName();
    bare.consume_front(optionalPrefix);
    const bool inFull = isNamed(tensor.getName());
    (isNamed(bare) || inFull ? named : unnamed).push_back(tensor.getName());
  }
  if (isNamed(parameter.getSymName()) || unnamed.empty())
    return true;
  if (named.empty())
    return false;
  return emitError(nowhere) << key << " names '" << named.front() << "' but not '"
                            << unnamed.front() << "', and the two are parts of one matrix, '"
                            << parameter.getSymName() << "'; name all of it or none";
}

LogicalResult ParameterGlobs::requireAllUsed(StringRef which) const {
  for (const std::string &glob : globs) {
    if (used.contains(glob))
      continue;
    const std::string hint = didYouMean(glob, names);
    return emitError(nowhere) << key << " has '" << glob << "', which matches no parameter" << which
                              << (hint.empty()
                                      ? "; 'gptc compile CONFIG --emit mlir -o -' lists them"
                                      : hint);
  }
  return success();
}

} // namespace gptc
