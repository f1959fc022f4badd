#include "Flags.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

namespace gptc {

void addFlags(Source &source, std::span<const std::string> words,
              const std::function<std::string(std::string)> &rename) {
  for (auto word = words.begin(); word != words.end();) {
    if (!word->starts_with("--"))
      throw InputError(strFormat("expected a flag, found '{}'; leave out the launcher, and give "
                                 "each flag and value as a word of its own",
                                 *word));
    const size_t equals = word->find('=');
    const std::string flag = word->substr(0, equals);
    if (flag.find_first_of(" \t\n") != std::string::npos)
      throw InputError(
          strFormat("'{}' is several words in one; remove its quotes", word->substr(0, 40)));
    nlohmann::json values = nlohmann::json::array();
    if (equals != std::string::npos)
      values.push_back(word->substr(equals + 1));
    for (++word; word != words.end() && !word->starts_with("--"); ++word)
      values.push_back(*word);
    // torchtitan turns a switch off as --section.no-name.
    std::string name = flag;
    const size_t negation = values.empty() ? name.find(".no-") : std::string::npos;
    if (negation != std::string::npos)
      name.erase(negation + 1, 3);
    source.add(rename(name), flag,
               values.empty()       ? nlohmann::json(negation == std::string::npos)
               : values.size() == 1 ? values.front()
                                    : values);
  }
}

} // namespace gptc
