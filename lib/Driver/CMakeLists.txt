gptc_compiler_library(gptc-driver
  SOURCES
    Cache.cpp Check.cpp Commands.cpp DataCommand.cpp Doctor.cpp Execute.cpp Export.cpp
    ExportAdapter.cpp ExportWeights.cpp FirstRunCheck.cpp Inference.cpp
    MergeAdapterFolder.cpp PrintGraph.cpp Schema.cpp Shrink.cpp TokenizeCommand.cpp
  LINKS gptc-import gptc-report)
