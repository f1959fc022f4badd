gptc_compiler_library(gptc-frontend
  SOURCES Frontend.cpp Gpt2.cpp Llama.cpp ModelBuilder.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect)
