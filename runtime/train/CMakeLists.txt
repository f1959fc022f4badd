file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/Main\\.cpp$")
gptc_runtime_library(gptc-train SOURCES ${sources} USES gptc-job gptc-support UNITY)

gptc_runtime_library(gptc-main SOURCES Main.cpp USES gptc-train)
