// What gptc leaves for itself to read again: seals, a token file's stamp, an emitted folder's list,
// and a run's metrics and kernel choices.
#include "runtime/core/KernelChoices.h"
#include "runtime/train/Metrics.h"
#include "support/system/Output.h"
#include "support/text/TokenWriter.h"
#include "support/text/VocabularyStamp.h"
#include "test/fuzz/Fuzz.h"

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::vector<std::string> sealSeeds(const fs::path &) {
  return {sealed("module {}\n// " + blankSeal("graph") + "\n"),
          sealed(std::string(tokenFileNoteOffset, 'a') +
                 VocabularyStamp::of(Tokenizer::bytes(), 256).print() + " " + blankSeal("tokens") +
                 std::string(300, '\0')),
          "7eb4a4b6a3e2fb5e94b8f3b8f1f0b9a1  programs/train.cpp\n"};
}

void readSeal(std::string_view bytes, const fs::path &folder) {
  if (const std::optional<Seal> seal = Seal::of(writeInput(folder / "input", bytes)))
    require(seal->intact == (sealed(std::string(bytes)) == bytes), "a seal holds until an edit");
  if (bytes.size() > tokenFileNoteOffset)
    if (const std::optional<VocabularyStamp> stamp = VocabularyStamp::read(bytes))
      require(!stamp->suits(Tokenizer::bytes()) || stamp->size <= 256,
              "a stamp fits its tokenizer");

  const fs::path emitted = folder / "emitted";
  makeFolder(emitted);
  writeInput(emitted / "gptc-files.txt", bytes);
  writeInput(emitted / "mine", "mine");
  FolderOutput{emitted, false, true}.write([](const fs::path &) {});
  require(isPresent(emitted / "mine"), "no list removes a file whose hash it lacks");
}

std::vector<std::string> recordSeeds(const fs::path &) {
  return {"{\"step\": 0, \"val_loss\": 4.1}\n{\"step\": 3, \"test_loss\": 2}\n{\"step\": 4, \"l",
          R"({"matmul 64 32 nt": 3, "attention": 0})"};
}

void readRecords(std::string_view bytes, const fs::path &) {
  const int64_t kept = MetricsSoFar::read(bytes, 3).bytes;
  require(kept == 0 || bytes.at(kept - 1) == '\n', "only whole records are kept");
  if (bytes.starts_with("{\"step\""))
    return;
  const KernelChoices choices = KernelChoices::fromJson(bytes, "the input");
  require(KernelChoices::fromJson(choices.toJson(), "the copy").byProblem == choices.byProblem,
          "choices load unchanged");
}

const bool recordsRegistered = registerFuzzTarget({"seal", sealSeeds, readSeal, false}) &&
                               registerFuzzTarget({"runRecords", recordSeeds, readRecords, false});

} // namespace
} // namespace gptc
