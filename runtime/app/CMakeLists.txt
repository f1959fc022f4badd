gptc_runtime_library(gptc-app
  SOURCES
    Answer.cpp Banner.cpp CommandLine.cpp Eval.cpp Generator.cpp Rank.cpp Sample.cpp
    TokenChooser.cpp Train.cpp
  USES gptc-train gptc-trial)

gptc_runtime_library(gptc-main SOURCES Main.cpp USES gptc-app)
