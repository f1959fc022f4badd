gptc_compiler_library(gptc-analysis
  SOURCES
    MemoryCurve.cpp Overlap.cpp Packing.cpp PipelineSchedule.cpp PipelineTiming.cpp
    ScheduleFaults.cpp SequenceMixing.cpp Stages.cpp Workload.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect)
