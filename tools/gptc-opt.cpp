#include "gptc/Transforms/Passes.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  gptc::registerDialects(registry);
  gptc::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "gptc's passes\n", registry));
}
