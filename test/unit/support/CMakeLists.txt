gptc_unit_test(support
  SOURCES ConfigTest.cpp DataTest.cpp SafetensorsTest.cpp UtilitiesTest.cpp
  LINKS gptc-support)
set_source_files_properties(ConfigTest.cpp PROPERTIES
  COMPILE_DEFINITIONS CONFIGURATION_MANUAL="${PROJECT_SOURCE_DIR}/docs/configuration.md")
