gptc_compiler_library(gptc-frontend
  SOURCES
    Experts.cpp Frontend.cpp Gpt2.cpp GraphFile.cpp GraphLimits.cpp
    GraphPrinter.cpp GraphRules.cpp ModelBuilder.cpp
    RotaryFamilies.cpp RotaryFrequencies.cpp RotaryModel.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRParser)
