// Writes the tokens of many texts to one file with llm.c's header, or prepares conversations.
#include "TokenizeCommand.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/ConversationFile.h"
#include "support/data/Preparation.h"
#include "support/system/Hub.h"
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

std::vector<fs::path> inputsOf(const Arguments &arguments) {
  if (arguments.positionals().empty())
    throw InputError("the text to tokenize is missing; see 'gptc --help'");
  std::vector<fs::path> inputs;
  for (const std::string &word : arguments.positionals()) {
    const fs::path &path = inputs.emplace_back(word == "-" ? "/dev/stdin" : word);
    if (word != "-" && ::access(path.c_str(), R_OK) != 0)
      throw InputError(strFormat("cannot read {}: {}", path, lastSystemError()));
    if (fs::is_directory(path))
      throw InputError(strFormat("{} is a folder; name the files in it", path));
  }
  return inputs;
}

/// A pipe can be read only once, so it cannot be inspected or converted.
bool isRereadable(const fs::path &input) {
  return input != "/dev/stdin" && fs::is_regular_file(input);
}

/// The value of an option that takes one of `words`.
std::optional<std::string> choiceOf(const Arguments &arguments, const char *option,
                                    const Strings &words) {
  std::optional<std::string> word = arguments.value(option);
  if (word && std::ranges::count(words, *word) == 0)
    throw InputError(strFormat("{} is '{}', expected {}", option, *word, join(words, " or ")));
  return word;
}

Preparation preparationOf(const Arguments &arguments, const std::string &tokenizer) {
  const std::optional<std::string> format =
      choiceOf(arguments, "--format", {"text", "chat", "preference"});
  Preparation preparation{{},
                          arguments.value("--field").value_or(TextOptions().field),
                          choiceOf(arguments, "--train-on", {"answers", "all"}).value_or("answers"),
                          {}};
  if (format || arguments.value("--field"))
    preparation.isChat = format && format != "text";
  if (format)
    preparation.isPairs = format == "preference";
  if (tokenizer != "byte" && tokenizer != "char") {
    if (!isPresent(tokenizer))
      throw InputError(strFormat("--tokenizer {}: there is no such file or folder; give char, "
                                 "byte, a hub name, or the path of a tokenizer's files",
                                 tokenizer));
    preparation.tokenizer.emplace(tokenizer);
    if (const std::optional<std::string> file = arguments.value("--chat-template"))
      preparation.tokenizer->useTemplate(*file);
  }
  return preparation;
}

std::vector<TextSource> sourcesOf(std::span<const fs::path> inputs, const Preparation &preparation,
                                  const Arguments &arguments) {
  for (const char *option : {"--chat-template", "--train-on"})
    if (arguments.value(option))
      throw InputError(strFormat("{} is for conversations, but {} would be read as text; add "
                                 "--format chat, or leave it out",
                                 option, inputs.front()));
  const bool with = arguments.flag("--append-eos"), without = arguments.flag("--no-append-eos");
  if (with && without)
    throw InputError("--append-eos and --no-append-eos are both given; keep one");
  const std::optional<std::string> field = arguments.value("--field");
  const TextOptions options{field.value_or("text"),
                            with || without ? std::optional(with) : std::nullopt};
  std::vector<TextSource> sources;
  for (const fs::path &input : inputs) {
    const fs::path path = isRereadable(input) ? preparation.readableText(input) : input;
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
  if (name != "char")
    return Tokenizer::load(name);
  for (const TextSource &source : sources)
    if (!isRereadable(source.path))
      throw InputError(strFormat("{} can be read only once, and the char tokenizer must first find "
                                 "the alphabet; save the text to a file",
                                 source.path));
  return joinAlphabets(sources);
}

void tokenizeConversations(std::span<const fs::path> inputs, const Preparation &preparation,
                           const std::string &tokenizer, const Output &output) {
  if (inputs.size() > 1 || !isRereadable(inputs.front()))
    throw InputError("conversations are prepared from one regular file at a time; 'data.train' can "
                     "then name the results with a glob");
  if (!preparation.tokenizer)
    throw InputError(
        strFormat("{} holds conversations, so --tokenizer must name a model that has a "
                  "chat template",
                  inputs.front()));
  TensorMetadata metadata{{"seal", output.seal()}};
  try {
    const Tokenizer own = Tokenizer::load(tokenizer);
    metadata[ConversationFile::stampKey] = VocabularyStamp::of(own, own.size()).print();
  } catch (const UnsupportedTokenizer &) { // NOLINT(bugprone-empty-catch): the file has no stamp.
  }
  const AtomicFile file(output.path());
  const int64_t records = preparation.writeConversations(inputs.front(), file.draft(), metadata);
  output.commit(file.draft());
  if (const std::string losses = ConversationFile(output.path()).note("losses"); !losses.empty())
    std::cout << losses << "\n";
  std::cout << "wrote "
            << formatCount(records,
                           preparation.holdsPairs(inputs.front()) ? "pair" : "conversation")
            << " to " << output.path().native() << "\n";
}

} // namespace

CommandSyntax tokenizeSyntax() {
  return {
      "tokenize",
      "TEXT... --tokenizer T -o FILE",
      "Writes the tokens of texts, or of a file of conversations, to a token file",
      {{"--tokenizer", "T", "char, byte, a hub name, or the path of tokenizer files"},
       {"-o", "FILE", "The token file to write"},
       {"--format", "FORM", "text, chat or preference (default: by the first record's fields)"},
       {"--chat-template", "FILE", "A Jinja file to use in place of the model's template"},
       {"--train-on", "WHAT", "The targets of a conversation: answers (the default) or all"},
       {"--field", "NAME", "The field of each record that holds the text (default text)"},
       {"--append-eos", "", "End each document with a token. This is the default for JSON Lines"},
       {"--no-append-eos", "", "Do not end documents with a token"},
       {"--threads", "N", "How many threads to use (default: one for each core)"},
       forceOption()}};
}

int runTokenize(const Arguments &arguments) {
  const std::vector<fs::path> inputs = inputsOf(arguments);
  const std::string name =
      localPathOf(arguments.value("--tokenizer").value_or(""), HubFiles::WithoutWeights);
  if (name.empty())
    throw InputError("--tokenizer is required: char, byte, or the path of a tokenizer's files");
  const fs::path output = arguments.value("-o").value_or("");
  if (output.empty() || output == "-")
    throw InputError("-o is required: the token file to write");
  const int64_t threads = arguments.count("--threads").value_or(std::min(usableCores(), 1024));
  if (threads < 1 || threads > 1024)
    throw InputError(strFormat("--threads must be from 1 to 1024, not {}", threads));
  Output("-o", output, "tokens", true).protect(name, "an input");
  if (const std::optional<std::string> file = arguments.value("--chat-template"))
    Output("-o", output, "tokens", true).protect(*file, "an input");
  const Output tokens = openOutput(output, "tokens", arguments);

  const Preparation preparation = preparationOf(arguments, name);
  if (isRereadable(inputs.front()) ? preparation.holdsConversations(inputs.front())
                                   : preparation.isChat.value_or(false)) {
    tokenizeConversations(inputs, preparation, name, tokens);
    return 0;
  }
  const std::vector<TextSource> sources = sourcesOf(inputs, preparation, arguments);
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
