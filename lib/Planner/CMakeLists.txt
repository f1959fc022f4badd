gptc_compiler_library(gptc-planner
  SOURCES
    Appraiser.cpp CostModel.cpp Fitter.cpp Forecast.cpp GraphNotes.cpp Hardware.cpp KernelRates.cpp
    LocalGpu.cpp Lowering.cpp Parallelism.cpp Plan.cpp PlanJson.cpp Remedies.cpp Search.cpp
    SearchSpace.cpp Strategy.cpp Target.cpp
  LINKS gptc-frontend gptc-toolchain gptc-transforms ${CMAKE_DL_LIBS})
