gptc_compiler_library(gptc-frontend
  SOURCES
    Frontend.cpp Gpt2.cpp ModelBuilder.cpp RotaryFamilies.cpp RotaryFrequencies.cpp RotaryModel.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect)
