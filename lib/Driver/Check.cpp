// Both sides draw the same weights and dropout masks, since randomness is the same on every target.
#include "Check.h"

#include "Cache.h"
#include "gptc/Planner/Parallelism.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Random.h"
#include "support/config/Settings.h"
#include "support/system/Files.h"
#include "support/system/ScratchFolder.h"
#include "support/tensors/Safetensors.h"
#include "support/weights/RunFolder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

constexpr const char *gradientsFile = "gradients.safetensors";

struct Outcome {
  std::string log;
  std::vector<double> losses, norms;
  std::map<std::string, std::vector<float>> gradients;
};

/// The largest error of one quantity. Once NaN, it stays so.
struct Worst {
  const char *quantity;
  double allowed;
  double error = 0;
  std::string where = "";

  void note(double found, const std::string &place) {
    if (!std::isnan(error) && !(found < error)) {
      error = found;
      where = place;
    }
  }
};

std::string randomTokens(const Config &config) {
  std::vector<uint16_t> ids(config[keys::train::steps] * config[keys::train::globalBatch] *
                                config[keys::train::seqLen] +
                            1);
  for (auto [index, id] : llvm::enumerate(ids))
    id = mix64(index + 1) % std::min<int64_t>(config[keys::model::vocabSize], UINT16_MAX + 1);
  return {reinterpret_cast<const char *>(ids.data()), ids.size() * sizeof(uint16_t)};
}

Outcome train(Config config, const fs::path &run) {
  config.setText(keys::debug::gradients, (run / gradientsFile).native());
  const Target target = resolveTarget(config);
  const std::string executable = findOrBuild(config, target), log = strFormat("{}.log", run);
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  const std::string description = strFormat("{}.json", run);
  OutputFile(description).write(config.toJson());
  const int status = llvm::sys::ExecuteAndWait(
      executable, {executable, "--out", run.native(), "--config", "@" + description}, std::nullopt,
      redirects);
  Outcome outcome{fs::exists(log) ? readFile(log) : "", {}, {}, {}};
  if (status != 0)
    throw RunError(strFormat("the check failed on {}:\n{}", config[keys::target::kind],
                             llvm::StringRef(outcome.log).rtrim().str()));

  const std::string metrics = readFile(run / runFiles::metrics);
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(metrics).rtrim(), '\n')) {
    const Settings record = parseSettings(line, runFiles::metrics);
    const auto number = [&](const char *field) {
      return isNull(record.at(field)) ? NAN : std::stod(printValue(record.at(field)));
    };
    outcome.losses.push_back(number("loss"));
    outcome.norms.push_back(number("grad_norm"));
  }
  if (!fs::exists(run / gradientsFile))
    throw RunError(
        strFormat("the first gradients on {} are not finite", config[keys::target::kind]));
  const SafetensorsReader reader(run / gradientsFile);
  for (const auto &[name, tensor] : reader.tensors()) {
    std::vector<float> &values = outcome.gradients[name];
    values.resize(tensor.bytes.size() / sizeof(float));
    reader.read(name, values);
  }
  return outcome;
}

/// The banner's lines on the model and on what the target chose, and any warning.
void printChoices(const fs::path &run, llvm::StringRef log, std::ostream &out) {
  const nlohmann::json banner = nlohmann::json::parse(readFile(run / runFiles::banner));
  for (const char *label :
       {"model", "dropout", "batch", "target", "precision", "launching", "repeating", "kernels"})
    for (const std::string &line : banner.value(label, std::vector<std::string>()))
      out << labelled(std::exchange(label, ""), line);
  for (const llvm::StringRef line : llvm::split(log, '\n'))
    if (line.starts_with("warning:"))
      out << line.str() << "\n";
}

/// The relative L2 error, or the absolute error if `expected` is all zeros.
template <typename Number>
double relativeError(llvm::ArrayRef<Number> actual, llvm::ArrayRef<Number> expected) {
  double error = 0, size = 0;
  for (auto [mine, theirs] : llvm::zip_equal(actual, expected)) {
    error += std::pow(mine - theirs, 2);
    size += std::pow(theirs, 2);
  }
  return std::sqrt(size > 0 ? error / size : error);
}

/// The bounds are those within which gptc matches transformers; see docs/guide/profiling.md.
std::vector<Worst> compare(const Outcome &actual, const Outcome &expected, const Config &config,
                           const Target &target) {
  const bool tf32 = target.kind != TargetKind::Cpu && config[keys::train::tf32];
  const auto bound = [&](double fp32, double fp16, double bf16, double fp8) {
    return target.fp8                                     ? fp8
           : target.precision == ElementType::BF16        ? bf16
           : target.precision == ElementType::F16 || tf32 ? fp16
                                                          : fp32;
  };
  Worst loss{"loss", bound(2e-6, 1e-3, 5e-3, 1e-2)},
      norm{"gradient norm", bound(1e-4, 5e-3, 5e-2, 0.1)};
  Worst gradient{"first gradient", bound(1e-4, 2e-2, 0.15, 0.5)};
  for (int64_t step = 0; step < config[keys::train::steps]; ++step) {
    const std::string place = strFormat("step {}", step + 1);
    loss.note(relativeError<double>(actual.losses.at(step), expected.losses.at(step)), place);
    norm.note(relativeError<double>(actual.norms.at(step), expected.norms.at(step)), place);
  }
  for (const auto &[name, values] : expected.gradients)
    gradient.note(relativeError<float>(actual.gradients.at(name), values), name);
  return {loss, norm, gradient};
}

} // namespace

bool checkAgainstCpu(Config shrunken, std::ostream &out) {
  const ScratchFolder folder("gptc-check");
  OutputFile(folder / "tokens.bin").write(randomTokens(shrunken));
  shrunken.setText(keys::data::train, (folder / "tokens.bin").native());

  const Target target = resolveTarget(shrunken);
  const Outcome actual = train(shrunken, folder / "target");
  printChoices(folder / "target", actual.log, out);
  std::vector<std::string> unoptimized{
      setTo(keys::target::device, "null"), setTo(keys::target::kind, "cpu"),
      setTo(keys::train::precision, "fp32"),
      // A graph may mix a micro-batch's sequences.
      shrunken.has(keys::model::graph)
          ? setTo(keys::train::microBatch, shrunken[keys::train::microBatch])
          : setTo(keys::train::microBatch, 1),
      setTo(keys::memory::lossChunk, "off"), setTo(keys::memory::recomputeBytes, "auto"),
      setTo(keys::memory::recompute, "none"), setTo(keys::memory::recomputeLayers, 0),
      setTo(keys::memory::offload, "[]"), setTo(keys::memory::tileSize, "off"),
      setTo(keys::compiler::fuse, false), setTo(keys::compiler::rematerialize, false),
      setTo(keys::compiler::foldAccumulation, false), setTo(keys::compiler::inPlace, false),
      setTo(keys::compiler::reuseMemory, false), setTo(keys::debug::sanitize, false)};
  llvm::append_range(unoptimized, assignmentsFor({}));
  out << std::flush;
  const Outcome expected = train(shrunken.withAssignments(unoptimized), folder / "cpu");

  out << "\nThe largest relative errors in " << shrunken[keys::train::steps]
      << " steps, against the unoptimized CPU path in fp32:\n";
  bool passed = true;
  for (const Worst &worst : compare(actual, expected, shrunken, target)) {
    const bool acceptable = worst.error <= worst.allowed;
    passed &= acceptable;
    out << strFormat("{:<16}{:.1e}  allowed {:.1e}{}{}\n", worst.quantity, worst.error,
                     worst.allowed, acceptable ? "  ok      " : "  FAILED  ", worst.where);
  }
  out << (passed ? "the target agrees with the CPU\n" : "");
  return passed;
}

} // namespace gptc
