#include "gptc/Import/Import.h"

#include "Importers.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/Arguments.h"

#include <iostream>

namespace gptc {

/// Separates gptc's options from the trainer's. They may appear anywhere, since no trainer has
/// options with the same names.
static void sortWords(std::span<const std::string> words, std::vector<std::string> &ours,
                      std::vector<std::string> &theirs) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string name = word->substr(0, word->find('='));
    if (name != "--set" && name != "--devices" && name != "--ignore") {
      if (*word != "--")
        theirs.push_back(*word);
      continue;
    }
    ours.push_back(*word);
    if (name == *word && word + 1 != words.end())
      ours.push_back(*++word);
  }
}

int runImport(std::span<const std::string> words) {
  std::vector<std::string> ours, theirs;
  sortWords(words, ours, theirs);
  const std::vector<std::string> tools{"nanogpt", "megatron", "deepspeed", "torchtitan"};
  const std::string tool = theirs.empty() ? "" : theirs.front();
  if (std::ranges::count(tools, tool) == 0)
    throw InputError(strFormat("'gptc import' must be followed by one of {}{}", join(tools, ", "),
                               didYouMean(tool, tools)));
  const Arguments arguments(ours, {"--set", "--devices", "--ignore"}, {});
  Translation out(arguments.values("--set"), arguments.count("--devices"),
                  arguments.values("--ignore"));

  std::span<const std::string> flags = std::span(theirs).subspan(1);
  std::optional<std::filesystem::path> file;
  if (tool != "megatron" && !flags.empty() && !flags.front().starts_with("--"))
    file = std::exchange(flags, flags.subspan(1)).front();
  if (tool == "megatron")
    importMegatron(flags, out);
  else if (tool == "nanogpt")
    importNanoGpt(file, flags, out);
  else if (!file)
    throw InputError(strFormat("'gptc import {}' needs a file; see --help", tool));
  else if (tool == "torchtitan")
    importTorchTitan(*file, flags, out);
  else if (!flags.empty())
    throw InputError(
        strFormat("unexpected argument '{}'; --set gives what the file lacks", flags.front()));
  else
    importDeepSpeed(*file, out);
  std::cout << out.finish(std::cerr);
  return 0;
}

} // namespace gptc
