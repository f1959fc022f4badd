gptc_runtime_library(gptc-core
  SOURCES
    CollectiveKernel.cpp KernelChoices.cpp
  USES gptc-job)
