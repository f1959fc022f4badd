file(GLOB runtime_targets CONFIGURE_DEPENDS *Target.cpp)
file(GLOB compiler_targets CONFIGURE_DEPENDS compiler/*Target.cpp)

# Coverage slows every library, so scripts/fuzz has a build folder of its own.
if(GPTC_FUZZ)
  add_executable(gptc-fuzz Fuzz.cpp Fuzzer.cpp ${runtime_targets} ${compiler_targets})
  target_link_libraries(gptc-fuzz PRIVATE gptc-frontend gptc-import gptc-app)
  target_link_options(gptc-fuzz PRIVATE -fsanitize=fuzzer)
  return()
endif()

gptc_unit_test(readers SOURCES Fuzz.cpp Properties.cpp ${runtime_targets} LINKS gptc-app-sanitized)
target_compile_options(readers-test PRIVATE ${GPTC_SANITIZE_FLAGS})
target_link_options(readers-test PRIVATE ${GPTC_SANITIZE_FLAGS})

# The compiler's libraries have no sanitized twins.
if(GPTC_BUILD_COMPILER)
  gptc_unit_test(compiler-readers
    SOURCES Fuzz.cpp Properties.cpp ${compiler_targets} LINKS gptc-frontend gptc-import)
endif()
