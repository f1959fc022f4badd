gptc_compiler_library(gptc-codegen
  SOURCES BufferTable.cpp DescribeProgram.cpp EmitProgram.cpp Factories.cpp KernelPrinter.cpp Literals.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRSupport)
