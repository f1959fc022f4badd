// Writes the tokens of many texts to one file with llm.c's header.
#include "TokenizeCommand.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Machine.h"
#include "support/system/Output.h"
#include "support/text/Stream.h"
#include "support/text/TokenWriter.h"
#include "support/text/TokenizerFiles.h"
#include "support/text/VocabularyStamp.h"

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
      throw InputError(strFormat("cannot read {}: {}", path, lastSystemError()));
    if (fs::is_directory(path))
      throw InputError(strFormat("{} is a folder; name the files in it", path));
    sources.emplace_back(path, options, isJsonLines(path) || (field && path.extension() != ".txt"));
  }
  return sources;
}

Output openOutput(const fs::path &file, const char *kind, const Arguments &arguments) {
  // Check for overwriting an input first, since suggesting --force would be wrong in that case.
  const Output forced("-o", file, kind, true);
  for (const std::string &text : arguments.positionals())
    forced.protect(text, "an input");
  return Output("-o", file, kind, arguments.flag("--force")).requireFolder();
}

Tokenizer chooseTokenizer(const std::string &name, std::span<const TextSource> sources) {
  if (name == "byte")
    return Tokenizer::bytes();
  if (name != "char") {
    if (std::error_code error; !fs::exists(name, error))
      throw InputError(strFormat("--tokenizer {}: there is no such file or folder; give char, "
                                 "byte, or the path of a tokenizer that has been downloaded",
                                 name));
    return Tokenizer::load(name);
  }
  for (const TextSource &source : sources)
    if (source.path == "/dev/stdin" || !fs::is_regular_file(source.path))
      throw InputError(strFormat("{} can be read only once, and the char tokenizer must first find "
                                 "the alphabet; save the text to a file",
                                 source.path));
  return joinAlphabets(sources);
}

} // namespace

CommandSyntax tokenizeSyntax() {
  return {
      "tokenize",
      "TEXT... --tokenizer T -o FILE",
      "Writes the tokens of plain texts and JSON Lines to a token file",
      {{"--tokenizer", "T", "char, byte, or the path of tokenizer files"},
       {"-o", "FILE", "The token file to write"},
       {"--field", "NAME", "The field of JSON Lines that holds the text (default text)"},
       {"--append-eos", "", "End each document with a token. This is the default for JSON Lines"},
       {"--no-append-eos", "", "Do not end documents with a token"},
       {"--threads", "N", "How many threads to use (default: one for each core)"},
       forceOption()}};
}

int runTokenize(const Arguments &arguments) {
  const std::vector<TextSource> sources = sourcesOf(arguments);
  const std::string name = arguments.value("--tokenizer").value_or("");
  if (name.empty())
    throw InputError("--tokenizer is required: char, byte, or the path of a tokenizer's files");
  const fs::path output = arguments.value("-o").value_or("");
  if (output.empty() || output == "-")
    throw InputError("-o is required: the token file to write");
  const int64_t threads = arguments.count("--threads").value_or(std::min(usableCores(), 1024));
  if (threads < 1 || threads > 1024)
    throw InputError(strFormat("--threads must be from 1 to 1024, not {}", threads));
  Output("-o", output, "tokens", true).protect(name, "an input");
  const Output tokens = openOutput(output, "tokens", arguments);

  const Tokenizer tokenizer = chooseTokenizer(name, sources);
  const bool characters = tokenizer.kind() == std::string_view("char");
  // An alphabet file beside the tokens is assumed to describe them, so a stale one must be removed.
  const fs::path beside = alphabetBeside(output);
  std::optional<Output> alphabet;
  if (std::error_code error; !fs::equivalent(beside, name, error))
    alphabet = openOutput(beside, "alphabet", arguments);

  TokenWriter writer(output, tokenizer.size());
  const auto append = [&](std::span<const int32_t> ids) {
    if (writer.count() + std::ssize(ids) > INT32_MAX)
      throw InputError(
          strFormat("{}: llm.c's header cannot count 2^31 tokens or more; write several files from "
                    "parts of the text, or train on the text itself",
                    output));
    writer.append(ids);
  };
  tokenizeTexts(sources, tokenizer, append, static_cast<int>(threads));
  if (writer.count() == 0)
    throw InputError(strFormat("{}: the text is empty", sources.front().path));
  const fs::path &draft = writer.finish(
      strFormat("{} {}", VocabularyStamp::of(tokenizer, tokenizer.size()).print(), tokens.seal()));
  if (alphabet && characters)
    alphabet->write(printAlphabet(tokenizer.codec(), alphabet->seal()));
  tokens.commit(draft);
  if (alphabet && !characters)
    alphabet->remove();

  std::cout << "wrote " << formatCount(writer.count(), "token") << " to " << output.native()
            << ", from a vocabulary of " << formatCount(tokenizer.size()) << "\n";
  if (characters)
    std::cout << "wrote the alphabet to " << beside.native()
              << "; give that as the tokenizer to train on these tokens, or to write more\n";
  return 0;
}

} // namespace gptc
