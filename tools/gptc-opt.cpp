#include "gptc/Frontend/NamedSizes.h"
#include "gptc/Transforms/Passes.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "support/base/Error.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

int main(int argc, char **argv) {
  const llvm::InitLLVM llvm(argc, argv);
  mlir::DialectRegistry registry;
  gptc::registerDialects(registry);
  gptc::registerPasses();
  const auto [from, to] = mlir::registerAndParseCLIOptions(argc, argv, "gptc's passes\n", registry);
  std::string error;
  const auto input = mlir::openInputFile(from, &error);
  const auto output = input ? mlir::openOutputFile(to, &error) : nullptr;
  try {
    if (!output)
      throw gptc::InputError(error);
    const gptc::SizedGraph graph(input->getBuffer(), {}, from);
    if (failed(mlir::MlirOptMain(
            output->os(),
            llvm::MemoryBuffer::getMemBuffer(graph.text, input->getBufferIdentifier()), registry,
            mlir::MlirOptMainConfig::createFromCLOptions())))
      return 1;
  } catch (const gptc::InputError &failure) {
    llvm::errs() << "error: " << failure.what() << "\n";
    return 1;
  }
  output->keep();
  return 0;
}
