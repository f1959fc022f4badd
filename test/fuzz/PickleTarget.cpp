// nanoGPT's meta.pkl, and the pickle under it.
#include "support/data/NanoGptMeta.h"
#include "support/data/Pickle.h"
#include "test/fuzz/Fuzz.h"
#include "test/unit/support/data/Recorded.h"

namespace gptc {

namespace fs = std::filesystem;

static std::vector<std::string> pickleSeeds(const fs::path &) {
  std::vector<std::string> inputs;
  for (const char *name : {"protocol2", "protocol4", "extras", "sizeAlone", "unsorted", "words"})
    inputs.emplace_back(recorded::pickles.at(name));
  return inputs;
}

static void readPickle(std::string_view bytes, const fs::path &folder) {
  const Pickle pickle = Pickle::parse(bytes, "input");
  require(pickle.root < pickle.values.size(), "the root is a value");
  size_t references = 0;
  for (const Pickle::Value &value : pickle.values) {
    require(value.kind != Pickle::Value::Dict || value.items.size() % 2 == 0,
            "each key has a value");
    for (const uint32_t item : value.items)
      require(item < pickle.values.size(), "an item is a value");
    references += value.items.size();
  }
  require(std::max(references, pickle.values.size()) <= bytes.size(),
          "a pickle is no larger than its file");

  const StatedVocabulary stated = readNanoGptMeta(writeInput(folder / "meta.pkl", bytes));
  require(stated.size >= 1 && stated.size <= INT32_MAX, "the size is that of a vocabulary");
  for (int64_t id = 0; stated.tokenizer && id < stated.tokenizer->size(); ++id)
    require(id < stated.size && bytes.find(stated.tokenizer->decode(id)) != std::string_view::npos,
            "each character is in the vocabulary, and in the file");
}

static const bool pickleRegistered = registerFuzzTarget({"pickle", pickleSeeds, readPickle, true});

} // namespace gptc
