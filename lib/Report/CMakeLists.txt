gptc_compiler_library(gptc-report
  SOURCES
    PlanCharts.cpp PlanPage.cpp PlanReport.cpp
  LINKS gptc-planner)
