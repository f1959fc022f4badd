gptc_embed(Dpo.mlir dpo)
gptc_compiler_library(gptc-frontend
  SOURCES
    ExpertFamilies.cpp Experts.cpp Frontend.cpp Gpt2.cpp GptNeoX.cpp GraphFile.cpp GraphLimits.cpp
    GraphPrinter.cpp GraphRules.cpp GraphTokens.cpp LayerKinds.cpp ModelBuilder.cpp NamedSizes.cpp
    PairLoss.cpp Qwen35.cpp RotaryFamilies.cpp RotaryFrequencies.cpp RotaryModel.cpp Teacher.cpp
    TrainingGraph.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRParser)
