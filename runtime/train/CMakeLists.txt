gptc_runtime_library(gptc-train
  SOURCES
    Agreement.cpp Banner.cpp Batches.cpp CollectiveKernel.cpp CommandLine.cpp Executor.cpp Job.cpp
    LossScale.cpp Metrics.cpp Profile.cpp Progress.cpp Rank.cpp RunWriter.cpp Sample.cpp
    Schedule.cpp Train.cpp Trainer.cpp Weights.cpp
  USES gptc-job gptc-support)

gptc_runtime_library(gptc-main SOURCES Main.cpp USES gptc-train)
