#include "gptc/Driver/Toolchain.h"

#include "gptc/Driver/BuildPaths.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"

#include <algorithm>
#include <csignal>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// The oldest with bf16 tensor cores. Its PTX runs on everything newer.
constexpr int defaultSm = 80;

constexpr const char *linkOpenMp = "-l:libgomp.so.1";

std::optional<std::string> findProgram(const char *variable, const char *fallback) {
  const char *chosen = std::getenv(variable);
  const llvm::StringRef name = chosen && *chosen ? chosen : fallback;
  if (name.empty())
    return std::nullopt;
  const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
  return path && llvm::sys::fs::can_execute(*path) ? std::optional(*path) : std::nullopt;
}

std::string stampOf(const fs::path &file) {
  std::error_code missing;
  return concat(file, " ", fs::file_size(file, missing), " ",
                fs::last_write_time(file, missing).time_since_epoch().count());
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

const char *sourceExtension(Backend backend) { return backend == Backend::Cuda ? "cu" : "cpp"; }

std::optional<std::string> findNvcc() {
  return *build::nvcc ? findProgram("GPTC_NVCC", build::nvcc) : std::nullopt;
}

Toolchain::Toolchain(const Target &target, bool sanitize, const std::string &main)
    : kind(target.kind), flags{"-std=c++20", "-O2", concat("-I", build::sources)} {
  if (kind != TargetKind::Cpu && !*build::nvcc)
    throw InputError("this gptc was built without CUDA; install a CUDA toolkit (12 or later) and "
                     "run scripts/build again, or set 'target.kind' to cpu");
  if (kind == TargetKind::CudaEmulated && !*build::boostContext)
    throw InputError("this gptc was built without the emulator; install Boost.Context and run "
                     "scripts/build again");
  const bool several = target.mesh.devices() > 1;
  if (several && kind == TargetKind::Cpu && !*build::mpi)
    throw InputError("this gptc was built without MPI, which several CPU ranks need; install Open "
                     "MPI and run scripts/build again, or set 'target.devices' to 1");
  if (several && kind != TargetKind::Cpu && !*build::nccl)
    throw InputError("this gptc was built without NCCL, which several GPUs need; install it (pip "
                     "has nvidia-nccl-cu12 and nvidia-nccl-cu13) and run scripts/build again, or "
                     "set 'target.devices' to 1");
  if (kind == TargetKind::Cuda && sanitize)
    throw InputError("'debug.sanitize' needs the cpu or cuda-emulated target; on a GPU, run the "
                     "executable under compute-sanitizer");

  const bool nvcc = kind == TargetKind::Cuda;
  const std::optional<std::string> found =
      nvcc ? findNvcc() : findProgram("GPTC_CXX", build::compiler);
  if (!found)
    throw InputError(concat("the compiler for this target is missing; install it, or name it in ",
                            nvcc ? "GPTC_NVCC" : "GPTC_CXX"));
  compiler = *found;

  std::vector<std::string> names{main, "gptc-train", "gptc-job"};
  if (several)
    names.emplace_back(kind == TargetKind::Cpu ? "gptc-mpi" : "gptc-nccl");
  if (kind != TargetKind::Cpu)
    names.emplace_back("gptc-host");
  if (kind == TargetKind::Cpu) {
    // Each scalar op is printed as its own statement, across which clang would not form FMAs.
    llvm::append_values(flags, "-march=native", "-ffp-contract=fast");
    names.emplace_back("gptc-cpu");
    linkShared(build::dnnl);
    linkFlags.emplace_back(linkOpenMp);
    if (several)
      for (const llvm::StringRef library : llvm::split(build::mpi, ';'))
        linkShared(library.str());
  } else if (nvcc) {
    sm = target.sm ? target.sm : defaultSm;
    flags.push_back(concat("-gencode=arch=compute_", sm, ",code=[sm_", sm, ",compute_", sm, "]"));
    if (*build::cudnnFrontend) {
      flags.emplace_back("-DGPTC_WITH_CUDNN");
      names.emplace_back("gptc-cudnn");
    }
    names.emplace_back("gptc-cuda");
    linkFlags = {concat("-L", build::cudaLibraries),
                 concat("-Xlinker=-rpath=", build::cudaLibraries), "-lcublasLt", "-ldl"};
    if (several)
      linkShared(build::nccl);
  } else {
    llvm::append_values(flags, "-O1", "-DGPTC_EMULATED");
    if (target.sm)
      flags.push_back(concat("-DGPTC_EMULATED_SM=", target.sm));
    for (const llvm::StringRef folder : llvm::split(build::cudaHeaders, ';'))
      flags.push_back(concat("-isystem", folder.str()));
    llvm::append_values(names, "gptc-cuda", "gptc-emulator");
    linkFlags = {build::boostContext, "-ldl"};
  }
  names.emplace_back("gptc-support");
  linkFlags.emplace_back("-lpthread");
  if (sanitize)
    for (const llvm::StringRef flag : llvm::split(build::sanitizeFlags, ';'))
      flags.push_back(flag.str());

  for (const std::string &name : names) {
    libraries.push_back(concat(build::libraries, "/lib", name, sanitize ? "-sanitized" : "", ".a"));
    if (!fs::exists(libraries.back()))
      throw InputError(concat(libraries.back(), " is missing; run ",
                              sanitize ? "scripts/test" : "scripts/build", ", which builds it"));
  }
  llvm::append_values(libraries, build::pcre2, build::utf8proc);
}

void Toolchain::linkShared(const fs::path &library) {
  // nvcc does not take a file with a name like libnccl.so.2 for a library.
  llvm::append_values(linkFlags, "-Xlinker", library.string(), "-Xlinker",
                      concat("-rpath=", library.parent_path()));
}

void Toolchain::build(const std::string &source, const fs::path &executable) const {
  const DeferredInterruption interruption;
  // Working beside the result lets one rename put it in place.
  llvm::SmallString<128> scratch;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory(
          fs::absolute(executable).string() + ".building", scratch))
    throw RunError(concat("cannot write ", executable, ": ", error.message()));
  const fs::path folder = scratch.str().str();
  const llvm::scope_exit cleanUp([&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });

  const std::string input = folder / (kind == TargetKind::Cuda ? "program.cu" : "program.cpp");
  const std::string output = folder / "program";
  const std::string log = folder / "log";
  OutputFile(input).write(source);
  std::vector<llvm::StringRef> command{compiler};
  llvm::append_range(command, flags);
  llvm::append_values(command, input, "-o", output);
  const bool hostKernels = llvm::StringRef(source).contains("\n#include \"runtime/cuda/HostRows.h");
  const std::string hostInput = folder / "host.cpp";
  if (hostKernels && kind == TargetKind::Cuda) {
    // nvcc hands a .cpp file straight to the host's compiler, which then sees only the host's
    // kernels.
    OutputFile(hostInput).write("#include \"program.cu\"\n");
    command.emplace_back(hostInput);
  }
  llvm::append_range(command, libraries);
  llvm::append_range(command, linkFlags);
  if (hostKernels)
    command.emplace_back(linkOpenMp);

  std::string failure;
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  if (llvm::sys::ExecuteAndWait(compiler, command, std::nullopt, redirects, 0, 0, &failure) != 0) {
    constexpr size_t shown = 4000;
    const std::string words = fs::exists(log) ? readFile(log).substr(0, shown) : "";
    if (words.find("Unsupported gpu architecture") != std::string::npos)
      throw InputError(concat(compiler, " cannot compile for sm_", sm,
                              "; change 'target.device', or", " build gptc with ",
                              sm < defaultSm ? "CUDA 12" : "a newer CUDA"));
    throw RunError(concat(compiler, " could not build the program; '--emit source' writes it out\n",
                          failure, words));
  }
  std::error_code error;
  fs::rename(output, executable, error);
  if (error)
    throw RunError(concat("cannot write ", executable, ": ", error.message()));
}

std::string Toolchain::identity() const {
  std::vector<std::string> lines;
  for (const char *folder : {"runtime", "support"})
    for (const auto &entry : fs::recursive_directory_iterator(fs::path(build::sources) / folder))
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
  llvm::append_range(lines, flags);
  llvm::append_range(lines, linkFlags);
  lines.push_back(stampOf(fs::canonical("/proc/self/exe")));
  return join(lines, "\n");
}

} // namespace gptc
