gptc_runtime_library(gptc-core
  SOURCES
    CollectiveKernel.cpp KernelChoices.cpp Trial.cpp
  USES gptc-job)
