// Nothing is inferred from what is installed. Each target builds and trains a tiny model by running
// gptc itself, whose errors say what is missing.
#include "Doctor.h"

#include "gptc/Planner/Target.h"
#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Toolchain/Installation.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelKeys.h"
#include "support/config/Settings.h"
#include "support/system/Files.h"
#include "support/system/Launcher.h"
#include "support/system/Python.h"
#include "support/system/ScratchFolder.h"
#include "llvm/Support/Program.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> tinyModel() {
  return {setTo(keys::model::modelType, plainestFamily),
          setTo(keys::model::numHiddenLayers, 1),
          setTo(keys::model::numAttentionHeads, 1),
          setTo(keys::model::hiddenSize, 16),
          setTo(keys::data::tokenizer, "byte"),
          setTo(keys::train::seqLen, 8),
          setTo(keys::train::globalBatch, 2),
          setTo(keys::train::steps, 1),
          setTo(keys::parallel::timeoutSeconds, 60),
          setTo(keys::cuda::check, false),
          setTo(keys::eval::batches, 0)};
}

class Trials {
public:
  Trials() {
    OutputFile(folder / "config.json").write("{}");
    OutputFile(folder / "text.txt").write(std::string(1000, 'a'));
  }

  /// Prints the target's row, and returns whether it trained. With an `obstacle` it is only built.
  bool attempt(const std::string &kind, int devices,
               const std::optional<std::string> &obstacle = {}) {
    const std::string name = devices > 1 ? strFormat("{}, {} ranks", kind, devices) : kind;
    std::cout << std::left << std::setw(16) << name << std::flush;
    const std::string output = folder / strFormat("{}{}", kind, devices);
    std::vector<std::string> settings = tinyModel();
    llvm::append_values(settings,
                        setTo(keys::data::train, printValue((folder / "text.txt").string())),
                        setTo(keys::target::kind, kind), setTo(keys::target::devices, devices));
    std::vector<std::string> words{obstacle ? "compile" : "train", folder / "config.json",
                                   obstacle ? "-o" : "--out", output};
    for (const std::string &setting : settings)
      llvm::append_values(words, "--set", setting);
    const std::string failure = run(words);
    std::cout << (!failure.empty() ? "no: " + failure
                  : obstacle       ? strFormat("builds, but cannot run here: {}", *obstacle)
                                   : "builds and trains")
              << '\n'
              << std::flush;
    return failure.empty() && !obstacle;
  }

private:
  /// Returns the command's error, or nothing.
  std::string run(const std::vector<std::string> &words) const {
    const std::string command = installation::command(), log = folder / "log";
    std::vector<llvm::StringRef> arguments{command};
    llvm::append_range(arguments, words);
    fs::remove(log);
    const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
    const int status = llvm::sys::ExecuteAndWait(command, arguments, std::nullopt, redirects);
    if (status == 0)
      return "";
    constexpr size_t longest = 600;
    const std::string output = readFile(log);
    const llvm::StringRef error = llvm::StringRef(output).split("error: ").second.trim();
    return error.empty() ? strFormat("it ended with status {}", status)
                         : error.take_front(longest).str();
  }

  const ScratchFolder folder{"gptc-doctor"};
};

void line(const char *name, const std::string &text) {
  std::cout << std::left << std::setw(16) << name << text << "\n";
}

std::string describePython() {
  constexpr const char *need = "reading conversations, tables and hub names";
  nlohmann::json reply;
  try {
    reply = callPython("doctor", nlohmann::json::object(), need);
  } catch (const std::runtime_error &error) {
    return error.what();
  }
  std::vector<std::string> missing;
  for (const auto &[library, version] : reply.at("libraries").items())
    if (version.is_null())
      missing.push_back(library);
  return strFormat(
      "{}, {}{}", reply.at("python").get<std::string>(), installation::findPython().value_or(""),
      missing.empty() ? "" : strFormat("; for {}, install {}", need, join(missing, " ")));
}

} // namespace

CommandSyntax doctorSyntax() {
  return {"doctor", "", "Tries each target on this machine, and says what to install for the rest"};
}

int runDoctor(const Arguments &arguments) {
  arguments.requireNoPositionals();
  forgetLoneLauncher();
  if (findLauncher())
    throw InputError("'gptc doctor' starts its own ranks; run it as one task");
  line("gptc", strFormat("{}, {}", build::version, installation::command()));
  line("runtime", installation::sources());
  line("C++ compiler", installation::findCompiler().value_or("none"));
  line("Python", describePython());
  line("nvcc", installation::findNvcc().value_or("none"));
  if (*build::nvcc) {
    line("cuDNN",
         *build::cudnnFrontend
             ? "built in"
             : "left out, so attention takes gptc's own kernels. "
               "For Hopper and later, install it and nvidia-cudnn-frontend, and build gptc again");
    line("CUTLASS", *build::cutlass ? "built in"
                                    : "left out, so Hopper's GEMMs fuse no epilogues. Install "
                                      "nvidia-cutlass, and build gptc again");
  }
  std::cout << "\n";

  Trials trials;
  const std::optional<std::string> obstacle = cudaObstacle();
  bool trains = trials.attempt("cpu", 1);
  trials.attempt("cpu", 2);
  trains |= trials.attempt("cuda", 1, obstacle);
  trials.attempt("cuda", 2, obstacle);
  trials.attempt("cuda-emulated", 1);
  return trains ? 0 : 1;
}

} // namespace gptc
