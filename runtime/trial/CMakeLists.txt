gptc_runtime_library(gptc-trial
  SOURCES
    TimingCache.cpp TrialJudge.cpp TrialProcess.cpp
  USES gptc-core)
