#include "LayerPattern.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <charconv>

namespace gptc {
namespace {

class PatternReader {
public:
  using Pattern = std::vector<bool>;

  PatternReader(std::string name, const std::string &written, size_t layers)
      : name(std::move(name)), text(written), layers(layers) {
    std::erase_if(text, [](char each) { return each == ' ' || each == '"' || each == '\''; });
    rest = text;
  }

  Pattern read() {
    Pattern pattern = sum(0);
    require(rest.empty() && pattern.size() == layers);
    return pattern;
  }

private:
  Pattern sum(int depth) {
    Pattern total;
    do {
      Pattern term = operand(depth);
      size_t copies = 1;
      while (accept('*'))
        require((copies *= number()) <= layers);
      require(total.size() + copies * term.size() <= layers);
      for (size_t i = 0; i < copies; ++i)
        total.insert(total.end(), term.begin(), term.end());
    } while (accept('+'));
    return total;
  }

  Pattern operand(int depth) {
    constexpr int deepest = 16;
    Pattern pattern;
    if (accept('(')) {
      require(depth < deepest);
      pattern = sum(depth + 1);
      require(accept(')'));
      return pattern;
    }
    require(accept('['));
    do {
      const size_t flag = number();
      require(flag <= 1);
      pattern.push_back(flag == 1);
    } while (accept(','));
    require(accept(']'));
    return pattern;
  }

  size_t number() {
    uint16_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    require(error == std::errc());
    rest.remove_prefix(end - rest.data());
    return value;
  }

  bool accept(char symbol) {
    const bool found = rest.starts_with(symbol);
    rest.remove_prefix(found ? 1 : 0);
    return found;
  }

  void require(bool holds) const {
    if (!holds)
      throw InputError(strFormat("{} must be a number, or a list of 0 and 1 for the {}, such as "
                                 "[0]*1+[1]*3, but is '{}'",
                                 name, formatCount(static_cast<int64_t>(layers), "layer"),
                                 text.substr(0, 200)));
  }

  std::string name, text;
  std::string_view rest;
  size_t layers;
};

} // namespace

bool isPeriod(Source &flags, const std::string &name) {
  return flags.text(name).find('[') == std::string::npos;
}

std::vector<bool> takeLayerPattern(Source &flags, const std::string &name, int64_t layers,
                                   bool flagsLast) {
  // A deeper model is refused later, and must not exhaust the memory first.
  layers = std::min<int64_t>(layers, 1 << 16);
  if (!isPeriod(flags, name))
    return PatternReader(name, flags.text(name), layers).read();
  const int64_t period = flags.count(name, 1);
  std::vector<bool> pattern(layers);
  for (int64_t layer = 0; layer < layers; ++layer)
    pattern[layer] = (layer + flagsLast) % period == 0;
  return pattern;
}

} // namespace gptc
