// gptc-decode TOKENIZER: reads lines of ids, and prints each line's text as a JSON string.
#include "support/base/Json.h"
#include "support/text/Detokenizer.h"

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

int main(int argc, char **argv) try {
  if (argc != 2)
    throw gptc::InputError("usage: gptc-decode TOKENIZER");
  const gptc::Tokenizer tokenizer = gptc::Tokenizer::load(argv[1]);
  for (std::string line; std::getline(std::cin, line);) {
    gptc::Detokenizer detokenizer(tokenizer, /*opens=*/true);
    std::istringstream ids(line);
    std::string text;
    for (int32_t id = 0; ids >> id;)
      text += detokenizer.push(id);
    std::cout << gptc::printJson(text + detokenizer.finish()) << '\n';
  }
  return 0;
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
