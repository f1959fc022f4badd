file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
gptc_unit_test(support SOURCES ${sources} LINKS gptc-support)
set_source_files_properties(ConfigTest.cpp PROPERTIES
  COMPILE_DEFINITIONS CONFIGURATION_MANUAL="${PROJECT_SOURCE_DIR}/docs/reference/configuration.md")
