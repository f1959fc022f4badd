add_library(gptc-cudnn STATIC Cudnn.cpp)
target_link_libraries(gptc-cudnn PUBLIC gptc-cuda)
target_include_directories(gptc-cudnn SYSTEM PRIVATE
  ${GPTC_CUDNN_FRONTEND_DIR} ${GPTC_CUDNN_INCLUDE_DIR})
target_compile_definitions(gptc-cudnn
  INTERFACE GPTC_WITH_CUDNN
  PRIVATE GPTC_CUDNN_LIBRARY="${GPTC_CUDNN_LIBRARY}" NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
    CUDNN_FRONTEND_SKIP_JSON_LIB)
# The front end is slow to optimize, and a step that is replayed as a graph runs none of it.
target_compile_options(gptc-cudnn PRIVATE -O0)
