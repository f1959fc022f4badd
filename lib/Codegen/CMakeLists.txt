gptc_compiler_library(gptc-codegen
  SOURCES BufferTable.cpp DescribeProgram.cpp EmitProgram.cpp Factories.cpp KernelPrinter.cpp
    Literals.cpp StagePrinter.cpp
  LINKS gptc-analysis MLIRSupport)
