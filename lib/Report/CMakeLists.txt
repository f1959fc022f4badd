gptc_embed(PlanPage.html planPage)
gptc_compiler_library(gptc-report
  SOURCES
    PlanCharts.cpp PlanPage.cpp PlanReport.cpp ScheduleChart.cpp
  LINKS gptc-planner)
