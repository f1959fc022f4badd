#include "gptc/Toolchain/Toolchain.h"

#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Toolchain/Installation.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

#include <algorithm>
#include <csignal>

namespace fs = std::filesystem;

namespace gptc {

using installation::stampOf;
using enum CompilerWord::Kind;

namespace {

/// The oldest architecture with bf16 tensor cores. Its PTX runs on everything newer.
constexpr int defaultSm = 80;

fs::path requireLibrary(const fs::path &atBuild, const char *package) {
  const std::optional<fs::path> found = installation::findLibrary(atBuild);
  if (!found)
    throw InputError(strFormat("{} is missing; install {}, or add its folder to LD_LIBRARY_PATH",
                               atBuild.filename(), package));
  return *found;
}

/// The CUDA toolkit's `part` folder: `atBuild` if that still exists, and otherwise found from nvcc.
fs::path inToolkit(const fs::path &atBuild, const char *part) {
  if (isPresent(atBuild))
    return atBuild;
  const std::optional<std::string> nvcc = installation::findNvcc();
  if (!nvcc)
    throw InputError("the CUDA toolkit is missing; install it, or name its nvcc in GPTC_NVCC");
  return fs::canonical(*nvcc).parent_path().parent_path() / part;
}

void requireBuiltFor(TargetKind kind, bool several) {
  const auto require = [](const char *found, const char *what, const char *remedy) {
    if (!*found)
      throw InputError(strFormat("this gptc was built without {}; install {}, and {} again", what,
                                 remedy,
                                 installation::isInstalled() ? "build gptc" : "run scripts/build"));
  };
  if (kind != TargetKind::Cpu)
    require(build::nvcc, "CUDA", "a CUDA toolkit (12 or later)");
  if (kind == TargetKind::CudaEmulated)
    require(build::boostContext, "the emulator", "Boost.Context");
  if (several && kind == TargetKind::Cpu)
    require(build::mpi, "MPI, which several CPU ranks need", "Open MPI");
  if (several && kind != TargetKind::Cpu)
    require(build::nccl, "NCCL, which several GPUs need",
            "it (pip has nvidia-nccl-cu12 and nvidia-nccl-cu13)");
}

/// The runtime's libraries were built with one toolkit's headers, and link its libraries.
void requireSameCuda(const std::string &nvcc) {
  CompilerCommand command(nvcc);
  command.add("--version");
  const std::string banner = command.run().second;
  const std::string major = llvm::StringRef(banner).split("release ").second.split('.').first.str();
  if (major != build::cudaMajor)
    throw InputError(strFormat("{}{}{}, but gptc was built with CUDA {}; name an nvcc of that "
                               "version in GPTC_NVCC, or build gptc again",
                               nvcc, major.empty() ? " does not say which CUDA it is" : " is CUDA ",
                               major, build::cudaMajor));
}

/// Holds back an interruption until the end of a scope, so that scratch files are removed first. A
/// child process still gets the terminal's signal at once.
class DeferredInterruption {
public:
  DeferredInterruption() {
    for (auto &[number, previous] : handlers) {
      previous = std::signal(number, note);
      if (previous == SIG_IGN)
        std::signal(number, SIG_IGN);
    }
  }
  DeferredInterruption(const DeferredInterruption &) = delete;
  DeferredInterruption &operator=(const DeferredInterruption &) = delete;
  ~DeferredInterruption() {
    for (const auto &[number, previous] : handlers)
      std::signal(number, previous);
    if (received)
      std::raise(received);
  }

private:
  static void note(int number) { received = number; }

  static inline volatile std::sig_atomic_t received = 0;
  std::pair<int, void (*)(int)> handlers[2] = {{SIGINT, nullptr}, {SIGTERM, nullptr}};
};

} // namespace

Toolchain::Toolchain(const BuildTarget &target, bool sanitize, const std::string &main)
    : kind(target.kind), flags{"-std=c++20", {Folder, "-I", installation::sources()}} {
  requireBuiltFor(kind, target.severalDevices);
  if (kind == TargetKind::Cuda && sanitize)
    throw InputError("'debug.sanitize' needs the cpu or cuda-emulated target; on a GPU, run the "
                     "executable under compute-sanitizer");

  const bool nvcc = kind == TargetKind::Cuda;
  const std::optional<std::string> found =
      nvcc ? installation::findNvcc() : installation::findCompiler();
  if (!found)
    throw InputError(
        nvcc ? "nvcc is missing; install a CUDA toolkit, or name it in GPTC_NVCC"
             : "a C++20 compiler is missing; install clang or g++, or name one in GPTC_CXX");
  compiler = *found;

  const BuildRecipe recipe(target);
  llvm::append_range(flags, recipe.flags);
  std::vector<std::string> names{main};
  llvm::append_range(names, recipe.libraries);
  if (!*build::cudnnFrontend)
    std::erase(names, BuildRecipe::cudnnLibrary);
  if (llvm::is_contained(names, BuildRecipe::cudnnLibrary))
    flags.emplace_back("-DGPTC_WITH_CUDNN");
  if (nvcc) {
    sm = target.sm ? target.sm : defaultSm;
    flags.emplace_back(strFormat("-gencode=arch=compute_{0},code=compute_{0}", sm));
    // nvcc's host compiler may be older than the one that built the runtime.
    if (*build::cxxLibrary)
      link(requireLibrary(build::cxxLibrary, "libstdc++"));
  } else if (kind == TargetKind::CudaEmulated) {
    for (const llvm::StringRef folder : llvm::split(build::cudaHeaders, ';'))
      flags.emplace_back(Folder, "-isystem", inToolkit(folder.str(), "include"));
  }
  if (sanitize)
    for (const llvm::StringRef flag : llvm::split(build::sanitizeFlags, ';'))
      flags.emplace_back(flag.str());

  for (const std::string &name : names) {
    libraries.emplace_back(
        strFormat("{}/lib{}{}.a", installation::libraries(), name, sanitize ? "-sanitized" : ""));
    if (!fs::exists(libraries.back()))
      throw InputError(strFormat("{} is missing; in a checkout, {} builds it", libraries.back(),
                                 sanitize ? "scripts/test" : "scripts/build"));
  }
  link(requireLibrary(build::pcre2, "PCRE2"));
  link(requireLibrary(build::utf8proc, "utf8proc"));
  for (const Package package : recipe.packages)
    link(package);
  llvm::append_values(linkFlags, "-ldl", "-lpthread");
}

void Toolchain::link(Package package) {
  switch (package) {
  case Package::Mpi:
    for (const llvm::StringRef library : llvm::split(build::mpi, ';'))
      link(requireLibrary(library.str(), "Open MPI"));
    return;
  case Package::Nccl:
    return link(requireLibrary(build::nccl, "NCCL"));
  case Package::BoostContext:
    return link(requireLibrary(build::boostContext, "Boost.Context"));
  case Package::CublasLt:
    const fs::path folder = inToolkit(build::cudaLibraries, "lib64");
    llvm::append_values(linkFlags, CompilerWord(Folder, "-L", folder), "-Xlinker",
                        CompilerWord(RunPath, "-rpath=", folder), "-lcublasLt");
  }
}

void Toolchain::link(const fs::path &library) {
  if (library.extension() == ".a")
    return libraries.push_back(library);
  // nvcc does not recognise a name like libnccl.so.2 as a library, so pass it to the linker
  // directly.
  llvm::append_values(linkFlags, "-Xlinker", CompilerWord(File, "", library), "-Xlinker",
                      CompilerWord(RunPath, "-rpath=", library.parent_path()));
  // Emit DT_RPATH, which unlike DT_RUNPATH also applies to a bundled library's own dependencies.
  if (library.parent_path() == installation::libraries())
    llvm::append_values(linkFlags, "-Xlinker", "--disable-new-dtags");
}

void Toolchain::build(const ProgramSource &source, const Output &executable) const {
  const DeferredInterruption interruption;
  if (kind == TargetKind::Cuda)
    requireSameCuda(compiler);
  CompilerCommand command(compiler);
  const fs::path input = command.folder / (kind == TargetKind::Cuda ? "program.cu" : "program.cpp");
  const fs::path output = command.folder / "program";
  OutputFile(input).write(source.text);
  for (const CompilerWord &word : flags)
    command.add(word);
  // CUTLASS needs instructions that only Hopper has. Later GPUs get PTX without them.
  if (sm == 90 && source.usesCutlass && *build::cutlass) {
    for (const char *flag :
         {"-gencode=arch=compute_90a,code=sm_90a", "--threads=2", "-DGPTC_WITH_CUTLASS"})
      command.add(flag);
    command.add({Folder, "-isystem=", installation::headers("cutlass", build::cutlass)});
  } else if (kind == TargetKind::Cuda) {
    command.add(strFormat("-gencode=arch=compute_{0},code=sm_{0}", sm));
  }
  command.add({File, "", input});
  command.add("-o");
  command.add({File, "", output});
  if (kind == TargetKind::Cuda && source.hasHostKernels) {
    // nvcc hands a .cpp file straight to the host's compiler, which then sees only the host's
    // kernels.
    OutputFile(command.folder / "host.cpp").write("#include \"program.cu\"\n");
    command.add({File, "", command.folder / "host.cpp"});
  }
  for (const fs::path &library : libraries)
    command.add({File, "", library});
  for (const CompilerWord &word : linkFlags)
    command.add(word);

  if (const auto [built, words] = command.run(); !built) {
    if (words.find("Unsupported gpu architecture") != std::string::npos)
      throw InputError(
          strFormat("{} cannot compile for sm_{}; change 'target.device', or build gptc with {}",
                    compiler, sm, sm < defaultSm ? "CUDA 12" : "a newer CUDA"));
    constexpr size_t shown = 4000;
    throw RunError(strFormat("{} could not build the program; '--emit source' writes it out\n{}",
                             compiler, words.substr(0, shown)));
  }
  // Append the seal, which is safe because the loader ignores bytes after the last section.
  AtomicFile file(executable.path());
  file.write(MappedFile(output).bytes());
  file.write(executable.seal());
  fs::permissions(file.draft(), fs::status(output).permissions());
  executable.commit(file.draft());
}

std::string Toolchain::identity() const {
  std::vector<std::string> lines;
  for (const char *folder : {"runtime", "support"})
    for (const auto &entry : fs::recursive_directory_iterator(installation::sources() / folder))
      if (entry.path().extension() == ".h")
        lines.push_back(stampOf(entry.path()));
  // A home folder, and so a cache, may be shared by machines for which -march=native differs.
  if (kind == TargetKind::Cpu)
    for (const auto &[feature, present] : llvm::sys::getHostCPUFeatures())
      if (present)
        lines.push_back(feature.str());
  std::ranges::sort(lines);
  lines.push_back(stampOf(compiler));
  llvm::append_range(lines, llvm::map_range(libraries, stampOf));
  for (const CompilerWord &word : llvm::concat<const CompilerWord>(flags, linkFlags))
    lines.push_back(strFormat("{}{}", word.flag, word.path));
  lines.push_back(stampOf(installation::command()));
  return join(lines, "\n");
}

} // namespace gptc
