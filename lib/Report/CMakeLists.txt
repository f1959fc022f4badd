set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS PlanPage.html)
file(READ PlanPage.html page)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/PlanTemplate.h @ONLY
  CONTENT "inline constexpr const char *planTemplate = R\"html(@page@)html\";\n")

gptc_compiler_library(gptc-report
  SOURCES
    PlanCharts.cpp PlanPage.cpp PlanReport.cpp ScheduleChart.cpp
  LINKS gptc-planner)
