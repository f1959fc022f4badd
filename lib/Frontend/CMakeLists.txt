gptc_compiler_library(gptc-frontend
  SOURCES
    ExpertFamilies.cpp Experts.cpp Frontend.cpp Gpt2.cpp GptNeoX.cpp GraphFile.cpp GraphLimits.cpp
    GraphPrinter.cpp GraphRules.cpp LayerKinds.cpp ModelBuilder.cpp Qwen35.cpp
    RotaryFamilies.cpp RotaryFrequencies.cpp RotaryModel.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRParser)
