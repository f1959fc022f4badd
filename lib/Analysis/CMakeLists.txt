gptc_compiler_library(gptc-analysis
  SOURCES
    MemoryCurve.cpp Overlap.cpp Packing.cpp PipelineSchedule.cpp ScheduleFaults.cpp Stages.cpp
    Workload.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect)
