file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
gptc_runtime_library(gptc-support SOURCES ${sources} LINKS nlohmann_json::nlohmann_json)
