gptc_runtime_library(gptc-train
  SOURCES
    Banner.cpp Batches.cpp CollectiveKernel.cpp CommandLine.cpp Executor.cpp Job.cpp LossScale.cpp
    Metrics.cpp Profile.cpp Progress.cpp RunWriter.cpp Sample.cpp Schedule.cpp Train.cpp
    Trainer.cpp Weights.cpp
  USES gptc-support)

gptc_runtime_library(gptc-main SOURCES Main.cpp USES gptc-train)
