find_path(GPTC_TOML_DIR toml++/toml.h REQUIRED)

add_library(gptc-import STATIC
  Axolotl.cpp AxolotlData.cpp AxolotlModel.cpp AxolotlRules.cpp
  DeepSpeed.cpp Flags.cpp Import.cpp LayerPattern.cpp
  Megatron.cpp MegatronExperts.cpp MegatronModel.cpp MegatronRules.cpp NanoGpt.cpp
  Recipe.cpp Source.cpp TorchTitan.cpp TorchTitanModel.cpp Translation.cpp Yaml.cpp)
target_include_directories(gptc-import PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gptc-import SYSTEM PRIVATE ${GPTC_TOML_DIR})
target_link_libraries(gptc-import PUBLIC gptc-support PRIVATE gptc-mlir)
# None of this runs for long, and it builds far sooner unoptimized.
target_compile_options(gptc-import PRIVATE -O0)
gptc_unity_build(gptc-import)
