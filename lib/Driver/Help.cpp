#include "Help.h"

#include "support/base/Format.h"

namespace gptc {
namespace {

struct Topic {
  std::string_view command, operands, summary, options;
  bool takesModel = false, takesSet = true;
};

constexpr Topic topics[] = {
    {"train", "CONFIG --out RUN", "compiles the model, unless the cache has it, and trains it", R"(
  --out RUN            the run's folder. If it holds a checkpoint, the run resumes
  --allow-change KEY   resumes although KEY, or a key under it, has changed; may be repeated
  --checkpoint STEP    resumes from this earlier checkpoint, and keeps what came after it under
                       other names
  --profile FILE       times each kernel of the third step, and writes a Chrome trace
  --force              lets --profile and debug.gradients replace a file that is not gptc's own
)"},
    {"plan", "CONFIG", "finds the fastest run that fits, and its memory, without a GPU or data", R"(
  --kernels            also lists each kernel's FLOPs, bytes and floor
  --json               prints the plan as one object
  --html FILE          also writes a page with the memory over the step
  --force              replaces a file that gptc did not write, or that was edited since
)"},
    {"check", "CONFIG", "trains a shrunken copy on the target and on the CPU, and compares", "\n"},
    {"compile", "CONFIG -o PATH", "writes an executable that trains on its own, or its source", R"(
  -o PATH              where to write; with --emit mlir, - is standard output
  --emit FORM          exe (the default); source, a folder that builds without LLVM; or mlir, the
                       forward graph, which 'model.graph' takes
  --force              replaces a file that gptc did not write, or that was edited since
)"},
    {"sample", "MODEL --prompt TEXT", "continues a text", R"(
  --prompt TEXT        without a tokenizer, token ids with spaces between
  --tokens N           how many to generate; 256
  --temperature X      0 always takes the likeliest token; 0.8
  --top-k K            draws only from the K likeliest
  --seed N             the same seed gives the same text
)",
     true},
    {"eval", "MODEL --data FILE", "prints the loss and the perplexity", R"(
  --data FILE          a file or a glob, in any format that training takes; may be repeated
  --tokens N           takes only this many, with a share from each file
  --json               prints one object
)",
     true},
    {"export", "MODEL -o DIR", "writes a run as a Hugging Face folder", R"(
  -o DIR               a new or empty folder
  --force              takes any other folder, and replaces the model in it
)",
     true, false},
    {"tokenize", "TEXT... --tokenizer T -o FILE",
     "writes the tokens of plain texts and JSON Lines to a token file", R"(
  --tokenizer T        char, byte, or the path of tokenizer files
  -o FILE              the token file
  --field NAME         the field of JSON Lines that holds the text; text
  --append-eos         ends each document with a token; the default for JSON Lines
  --no-append-eos      does not
  --threads N          by default, all cores
  --force              replaces a file that gptc did not write, or that was edited since
)",
     false, false},
    {"import", "TOOL ...", "prints another trainer's settings as a configuration", R"(
  gptc import nanogpt FILE.py [--key=value]...
  gptc import megatron -- FLAGS...
  gptc import deepspeed FILE.json
  gptc import torchtitan FILE.toml [--section.key VALUE]...

Standard error lists each setting that is needless here. One that would change the training is
refused. --set gives what the source lacks: for DeepSpeed, the model and train.seq_len.

  --devices N          the job's size, on which the source's global batch may depend; 1
  --ignore NAME        passes over a setting, or a glob of them, that would be refused; may be
                       repeated
)"},
    {"doctor", "", "tries each target on this machine, and says what to install for the rest", "\n",
     false, false},
    {"schema", "", "prints the JSON Schema of a configuration, with every key", "\n", false, false},
};

constexpr std::string_view modelOptions =
    R"(  --checkpoint WHICH   last (the default), best, or a step
  --tokenizer T        byte, or the path of tokenizer files, for a model that has none
)";
constexpr std::string_view setOption =
    R"(  --set KEY=VALUE      overrides a key of the configuration; the value is JSON, or else a string.
                       May be repeated, and 'gptc schema' lists the keys
)";
constexpr std::string_view closing = R"(
MODEL is a run, a checkpoint or a Hugging Face folder. 'gptc COMMAND --help' gives a command's
options, and 'gptc --version' the version.

Exit status: 0 done, 1 failed while running, 2 bad input, 75 stopped early with a checkpoint saved.
)";

} // namespace

std::string helpFor(std::string_view command) {
  std::string list;
  for (const Topic &topic : topics) {
    const std::string form =
        strFormat("{}{}{}", topic.command, topic.operands.empty() ? "" : " ", topic.operands);
    if (topic.command == command)
      return strFormat("usage: gptc {}{}\n\nIt {}.\n{}{}{}", form,
                       topic.operands.empty() ? "" : " [OPTION]...", topic.summary, topic.options,
                       topic.takesModel ? modelOptions : "", topic.takesSet ? setOption : "");
    list += strFormat("  {}\n      {}\n", form, topic.summary);
  }
  return strFormat("usage: gptc COMMAND ...\n\n{}{}", list, closing);
}

} // namespace gptc
