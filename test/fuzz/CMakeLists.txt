file(GLOB targets CONFIGURE_DEPENDS *Target.cpp)
add_library(fuzz-targets OBJECT Fuzz.cpp ${targets})
target_link_libraries(fuzz-targets PUBLIC gptc-support-sanitized)
target_compile_options(fuzz-targets PRIVATE ${GPTC_SANITIZE_FLAGS})
target_link_options(fuzz-targets INTERFACE ${GPTC_SANITIZE_FLAGS})

gptc_unit_test(readers SOURCES Properties.cpp LINKS fuzz-targets)

# Coverage slows the sanitized libraries, so scripts/fuzz has a build folder of its own.
if(GPTC_FUZZ)
  target_compile_options(gptc-support-sanitized PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(gptc-fuzz Fuzzer.cpp)
  target_link_libraries(gptc-fuzz PRIVATE fuzz-targets)
  target_link_options(gptc-fuzz PRIVATE -fsanitize=fuzzer)
endif()
