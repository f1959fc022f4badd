#include "gptc/Toolchain/SourceFolder.h"

#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Toolchain/Installation.h"
#include "gptc/Toolchain/Toolchain.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/system/Output.h"

namespace fs = std::filesystem;

namespace gptc {

static void copyInto(const fs::path &from, const fs::path &to) {
  fs::create_directories(to.parent_path());
  fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
}

static void fillSourceFolder(const Plan &plan, const fs::path &folder) {
  const fs::path root = installation::sources();
  const bool cuda = plan.target.backend() == Backend::Cuda;
  const fs::path program =
      folder / "programs" / concat("train.", sourceExtension(plan.target.backend()));
  const std::string source = plan.emit();
  try {
    for (const char *part : {"LICENSE", "cmake/Runtime.cmake", "support"})
      copyInto(root / part, folder / part);
    for (const fs::path &part : listFolder(root / "runtime"))
      if (cuda || (part.filename() != "cuda" && part.filename() != "emulator"))
        copyInto(part, folder / "runtime" / part.filename());
    if (cuda)
      copyInto(root / "cmake/NvidiaLibraries.cmake", folder / "cmake/NvidiaLibraries.cmake");
    copyInto(root / "cmake/Emitted.cmake", folder / "CMakeLists.txt");
    copyInto(installation::headers("nlohmann", build::jsonHeaders),
             folder / "third_party/nlohmann");
    copyInto(installation::headers("xxhash.h", build::hashHeader), folder / "third_party/xxhash.h");
    if (plan.target.kind == TargetKind::Cuda && *build::cudnnFrontend)
      for (const fs::path &part :
           listFolder(installation::headers("cudnn-frontend", build::cudnnFrontend)))
        if (part.filename().native().starts_with("cudnn_frontend") ||
            part.filename() == "cudnn_backend_base.h")
          copyInto(part, folder / "third_party/cudnn-frontend/include" / part.filename());
    fs::create_directories(program.parent_path());
  } catch (const fs::filesystem_error &error) {
    throw RunError(concat("cannot write ", folder, ": ", error.code().message()));
  }
  writeFileAtomically(program, source);
  // What the project builds by default is what the configuration asked for.
  std::string defaults = concat("set(GPTC_EMULATED_DEFAULT ",
                                plan.target.kind == TargetKind::CudaEmulated ? "ON" : "OFF", ")\n");
  if (plan.config.has("target.device"))
    defaults += concat("set(GPTC_ARCHITECTURE_DEFAULT ", plan.target.sm, ")\n");
  writeFileAtomically(folder / "cmake/Defaults.cmake", defaults);
}

void writeSourceFolder(const Plan &plan, const fs::path &folder, bool force) {
  // CMake builds every program that it finds, also one that was emitted for another target.
  static constexpr const char *programs[] = {"programs/train.cpp", "programs/train.cu"};
  FolderOutput{folder, force, true, programs}.write(
      std::bind_front(fillSourceFolder, std::cref(plan)));
}

} // namespace gptc
