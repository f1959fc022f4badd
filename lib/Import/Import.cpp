#include "gptc/Import/Import.h"

#include "Importers.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"

#include <iostream>

namespace gptc {

CommandSyntax importSyntax() {
  return {
      .name = "import",
      .operands = "TOOL ...",
      .summary = "Prints another trainer's settings as a configuration",
      .options = {{"--devices", "N",
                   "The job's size, on which the source's global batch may depend (default 1)"},
                  {"--ignore", "NAME", "Skip a setting, or a glob of them, that would be refused",
                   CommandOption::Repeated},
                  setOption()},
      .details = R"(  gptc import nanogpt FILE.py [--key=value]...
  gptc import megatron -- FLAGS...
  gptc import deepspeed FILE.json
  gptc import torchtitan FILE.toml [--section.key VALUE]...
  gptc import axolotl FILE.yml

Standard error lists each setting that gptc does not need. A setting that would change the training
is refused. --set gives what the source lacks: for DeepSpeed, the model and train.seq_len.)",
      .takesForeignOptions = true};
}

int runImport(const Arguments &arguments) {
  const std::vector<std::string> &theirs = arguments.positionals();
  const std::vector<std::string> tools{"nanogpt", "megatron", "deepspeed", "torchtitan", "axolotl"};
  const std::string tool = theirs.empty() ? "" : theirs.front();
  if (std::ranges::count(tools, tool) == 0)
    throw InputError(strFormat("'gptc import' must be followed by one of {}{}", join(tools, ", "),
                               didYouMean(tool, tools)));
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
  else if (tool == "axolotl")
    importAxolotl(*file, out);
  else
    importDeepSpeed(*file, out);
  std::cout << out.finish(std::cerr);
  return 0;
}

} // namespace gptc
