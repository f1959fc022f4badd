// Prints a packed program's source, or builds it with Probe.cpp's `main`.
#include "gptc/Codegen/Codegen.h"
#include "gptc/Toolchain/Toolchain.h"
#include "gptc/Transforms/Passes.h"
#include "mlir/Parser/Parser.h"
#include "support/base/Error.h"
#include "support/config/Arguments.h"
#include "support/system/Files.h"

using namespace gptc;

static int emit(const Arguments &arguments) {
  const std::string &kind = arguments.solePositional("the target");
  BuildTarget target;
  if (kind != "cpu")
    target.kind = kind == "cuda" ? TargetKind::Cuda : TargetKind::CudaEmulated;

  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry);
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(readFile("/dev/stdin"), &context);
  if (!module)
    return 1;
  const Backend backend = kind == "cpu" ? Backend::Cpu : Backend::Cuda;
  const auto source = emitProgram(*module, {backend, 1, "{}", describeProgram(*module).toJson()});
  if (failed(source))
    return 1;
  if (const std::optional<std::string> executable = arguments.value("-o"))
    Toolchain(target, arguments.flag("--sanitize"), "gptc-probe")
        .build(*source, Output("-o", *executable, "executable", true));
  else
    llvm::outs() << source->text;
  return 0;
}

int main(int argc, char **argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const CommandSyntax syntax{"",
                             "cpu|cuda|cuda-emulated < PACKED.mlir",
                             "Prints a packed program's source, or builds it for the tests",
                             {{"-o", "EXECUTABLE", "Build an executable with the probe's main"},
                              {"--sanitize", "", "Build with sanitizers"}}};
  return runGuarded([&] {
    const Arguments arguments(syntax, words);
    if (!arguments.asksForHelp())
      return emit(arguments);
    llvm::outs() << syntax.help("gptc-emit");
    return 0;
  });
}
