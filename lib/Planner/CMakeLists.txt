gptc_compiler_library(gptc-planner
  SOURCES
    BudgetSearch.cpp CostModel.cpp Forecast.cpp GraphNotes.cpp Hardware.cpp KernelRates.cpp
    LocalGpu.cpp LongestSequence.cpp Lowering.cpp MeshRanking.cpp Parallelism.cpp Plan.cpp
    PlanJson.cpp Remedies.cpp
    Search.cpp SearchSpace.cpp Strategy.cpp StrategyEvaluator.cpp Target.cpp
  LINKS gptc-frontend gptc-toolchain gptc-transforms ${CMAKE_DL_LIBS})
