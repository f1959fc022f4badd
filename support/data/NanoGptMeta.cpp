// A pickled dict of `vocab_size`, `itos` and `stoi`. Other keys are ignored.
#include "support/data/NanoGptMeta.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Pickle.h"
#include "support/system/Files.h"

#include <algorithm>

namespace gptc {

namespace {

using Object = Pickle::Value;
using Symbols = std::vector<const Object *>; ///< By id.

[[noreturn]] void refuse(const std::string &origin, const std::string &fault) {
  throw InputError(
      strFormat("{}: {}; prepare the data again, or move this file away and set 'model.vocab_size'",
                origin, fault));
}

const Object *lookUp(const Pickle &pickle, std::string_view key) {
  const Object *found = nullptr;
  const std::vector<uint32_t> &items = pickle.values[pickle.root].items;
  for (size_t i = 0; i < items.size(); i += 2)
    if (pickle.values[items[i]].kind == Object::Text && pickle.values[items[i]].text == key)
      found = &pickle.values[items[i + 1]];
  return found;
}

/// `idPlace` is 0 if the dict's keys are the ids, and 1 if its values are.
Symbols symbolsOf(const Pickle &pickle, const char *key, size_t idPlace,
                  const std::string &origin) {
  const Object *table = lookUp(pickle, key);
  if (!table || table->kind == Object::Other)
    return {};
  Symbols symbols;
  if (table->kind == Object::List && idPlace == 0) {
    for (const uint32_t item : table->items)
      symbols.push_back(&pickle.values[item]);
    return symbols;
  }
  if (table->kind != Object::Dict)
    refuse(origin, strFormat("'{}' is not a dict", key));
  symbols.resize(table->items.size() / 2);
  for (size_t i = 0; i < table->items.size(); i += 2) {
    const Object &id = pickle.values[table->items[i + idPlace]];
    if (id.kind != Object::Integer || id.integer < 0 || id.integer >= ssize(symbols) ||
        symbols[id.integer])
      refuse(origin, strFormat("the ids of '{}' are not 0 to {}", key, symbols.size() - 1));
    symbols[id.integer] = &pickle.values[table->items[i + 1 - idPlace]];
  }
  return symbols;
}

std::optional<Tokenizer> tokenizerOf(const Symbols &symbols) {
  std::string text;
  for (const Object *symbol : symbols) {
    if (symbol->kind != Object::Text || symbol->text.size() > 4)
      return std::nullopt;
    text += symbol->text;
  }
  try {
    std::set<char32_t> alphabet;
    collectCharacters(text, "", alphabet);
    if (alphabet.empty() || alphabet.size() != symbols.size())
      return std::nullopt;
    Tokenizer tokenizer = Tokenizer::characters(alphabet);
    for (int64_t id = 0; id < tokenizer.size(); ++id)
      if (tokenizer.decode(id) != symbols[id]->text)
        return std::nullopt;
    return tokenizer;
  } catch (const InputError &) { // Training still works, but ids cannot be decoded.
    return std::nullopt;
  }
}

} // namespace

StatedVocabulary readNanoGptMeta(const std::filesystem::path &path) {
  const MappedFile file(path);
  const Pickle pickle = Pickle::parse(file.bytes(), path);
  if (pickle.values[pickle.root].kind != Object::Dict)
    refuse(path, "expected a dict");
  const Symbols itos = symbolsOf(pickle, "itos", 0, path),
                stoi = symbolsOf(pickle, "stoi", 1, path);
  const auto same = [](const Object *a, const Object *b) {
    // Comparing prefixes is exact for single characters, and bounds the time for long strings.
    return a->text.size() == b->text.size() && a->text.substr(0, 64) == b->text.substr(0, 64);
  };
  if (!itos.empty() && !stoi.empty() && !std::ranges::equal(itos, stoi, same))
    refuse(path, "'stoi' is not the inverse of 'itos'");
  const Symbols &symbols = itos.empty() ? stoi : itos;

  const Object *stated = lookUp(pickle, "vocab_size");
  const int64_t size = stated ? stated->integer : ssize(symbols);
  if (size < 1 || size > INT32_MAX)
    refuse(path, "expected a positive integer as 'vocab_size'");
  if (size < ssize(symbols))
    refuse(path, strFormat("'vocab_size' is {}, but there are {} symbols", size, symbols.size()));
  return {path, size, tokenizerOf(symbols)};
}

} // namespace gptc
