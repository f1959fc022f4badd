gptc_runtime_library(gptc-trial
  SOURCES
    RememberedTimes.cpp TrialJudge.cpp TrialProcess.cpp
  USES gptc-core)
