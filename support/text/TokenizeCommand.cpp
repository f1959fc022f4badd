// Writes the tokens of many texts to one file with llm.c's header.
#include "support/text/TokenizeCommand.h"

#include "support/Arguments.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Machine.h"
#include "support/text/Stream.h"
#include "support/text/TokenWriter.h"
#include "support/text/TokenizerFiles.h"

#include <iostream>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::vector<TextSource> sourcesOf(const Arguments &arguments) {
  if (arguments.positionals().empty())
    throw InputError("the text to tokenize is missing; see 'gptc --help'");
  const bool with = arguments.flag("--append-eos"), without = arguments.flag("--no-append-eos");
  if (with && without)
    throw InputError("--append-eos and --no-append-eos are both given; keep one");
  const std::optional<std::string> field = arguments.value("--field");
  const TextOptions options{field.value_or("text"),
                            with || without ? std::optional(with) : std::nullopt};
  std::vector<TextSource> sources;
  for (const std::string &word : arguments.positionals()) {
    const fs::path path = word == "-" ? "/dev/stdin" : word;
    if (word != "-" && ::access(path.c_str(), R_OK) != 0)
      throw InputError(concat("cannot read ", path, ": ", lastSystemError()));
    if (fs::is_directory(path))
      throw InputError(concat(path, " is a folder; name the files in it"));
    sources.emplace_back(path, options, isJsonLines(path) || (field && path.extension() != ".txt"));
  }
  return sources;
}

void checkOutput(const fs::path &output, std::span<const TextSource> sources,
                 const fs::path &tokenizer) {
  std::error_code error;
  if (const fs::path folder = fs::absolute(output).parent_path(); !fs::is_directory(folder, error))
    throw InputError(concat("-o ", output, ": there is no folder ", folder));
  if (!fs::exists(output, error))
    return;
  if (!fs::is_regular_file(output, error))
    throw InputError(concat("-o ", output, " is not a regular file; name another"));
  std::vector<fs::path> inputs{tokenizer};
  for (const TextSource &source : sources)
    inputs.push_back(source.path);
  for (const fs::path &input : inputs)
    if (fs::equivalent(output, input, error))
      throw InputError(
          concat("writing ", output, " would overwrite an input; give -o another name"));
}

Tokenizer chooseTokenizer(const std::string &name, std::span<const TextSource> sources) {
  if (name == "byte")
    return Tokenizer::bytes();
  if (name != "char") {
    if (std::error_code error; !fs::exists(name, error))
      throw InputError(concat("--tokenizer ", name, ": there is no such file or folder; give char,",
                              " byte, or the path of a tokenizer that has been downloaded"));
    return Tokenizer::load(name);
  }
  for (const TextSource &source : sources)
    if (source.path == "/dev/stdin" || !fs::is_regular_file(source.path))
      throw InputError(concat(source.path, " can be read only once, and the char tokenizer must",
                              " first find the alphabet; save the text to a file"));
  return joinAlphabets(sources);
}

} // namespace

int runTokenize(std::span<const std::string> words) {
  const Arguments arguments(words, {"--tokenizer", "-o", "--field", "--threads"},
                            {"--append-eos", "--no-append-eos"});
  const std::vector<TextSource> sources = sourcesOf(arguments);
  const std::string name = arguments.value("--tokenizer").value_or("");
  if (name.empty())
    throw InputError("--tokenizer is required: char, byte, or the path of a tokenizer's files");
  const fs::path output = arguments.value("-o").value_or("");
  if (output.empty() || output == "-")
    throw InputError("-o is required: the token file to write");
  const int64_t threads = arguments.count("--threads").value_or(std::min(usableCores(), 1024));
  if (threads < 1 || threads > 1024)
    throw InputError(concat("--threads must be from 1 to 1024, not ", threads));
  checkOutput(output, sources, name);
  // This also protects a tokenizer's other files, and the first match of `-o *.txt`.
  if (output.extension() != ".bin" && fs::exists(output) && !isTokenFile(output))
    throw InputError(concat("-o ", output, " would overwrite a file that is not a token file;",
                            " name another, ending in .bin"));

  const Tokenizer tokenizer = chooseTokenizer(name, sources);
  const fs::path alphabet = alphabetBeside(output);
  const bool characters = tokenizer.kind() == std::string_view("char");
  checkOutput(alphabet, sources, characters ? "" : name);

  TokenWriter writer(output, tokenizer.size());
  const auto append = [&](std::span<const int32_t> ids) {
    if (writer.count() + std::ssize(ids) > INT32_MAX)
      throw InputError(
          concat(output, ": llm.c's header cannot count 2^31 tokens or more; write",
                 " several files from parts of the text, or train on the text itself"));
    writer.append(ids);
  };
  tokenizeTexts(sources, tokenizer, append, static_cast<int>(threads));
  if (writer.count() == 0)
    throw InputError(concat(sources.front().path, ": the text is empty"));
  if (characters)
    writeAlphabet(tokenizer.codec(), alphabet);
  const bool replaces = fs::exists(output);
  writer.commit();
  if (std::error_code absent; replaces && !characters)
    fs::remove(alphabet, absent); // It described the file that was replaced.

  std::cout << "wrote " << formatCount(writer.count(), "token") << " to " << output.native()
            << ", from a vocabulary of " << formatCount(tokenizer.size()) << "\n";
  if (characters)
    std::cout << "wrote the alphabet to " << alphabet.native()
              << "; give that as the tokenizer to train on these tokens, or to write more\n";
  return 0;
}

} // namespace gptc
