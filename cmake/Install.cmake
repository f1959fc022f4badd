# What `cmake --install` and `cpack` write. The command finds the rest from its own place, so the
# prefix can move.

option(GPTC_BUNDLE "Install copies of LLVM and the other libraries that the CPU needs" ON)

set(bundled ${GPTC_PCRE2_LIBRARY} ${GPTC_UTF8PROC_LIBRARY})
if(GPTC_BUNDLE)
  set_target_properties(gptc gptc-opt PROPERTIES INSTALL_RPATH $ORIGIN/../${GPTC_INSTALL_LIBRARIES})
  foreach(tool gptc gptc-opt)
    # Only the old kind of path also serves what the bundled libraries need in their turn.
    target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  set(static ${bundled})
  list(FILTER static INCLUDE REGEX "\\.a$")
  list(FILTER bundled EXCLUDE REGEX "\\.a$")
  install(FILES ${static} DESTINATION ${GPTC_INSTALL_LIBRARIES})
  # The C and C++ runtimes belong to the compiler of the machine that runs gptc.
  install(CODE "
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES \"$<TARGET_FILE:gptc>\" LIBRARIES ${bundled}
      RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX twice
      PRE_EXCLUDE_REGEXES \"^(ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.])\")
    foreach(name \${twice_FILENAMES})
      list(GET twice_\${name} 0 first)
      list(APPEND needed \${first})
    endforeach()
    foreach(library \${needed} ${bundled})
      get_filename_component(name \${library} NAME)
      file(REAL_PATH \${library} content)
      # A link for linking leads to the name that the loader asks for.
      if(name MATCHES \"[.]so$\" AND IS_SYMLINK \${library})
        file(INSTALL \${library} FOLLOW_SYMLINK_CHAIN
          DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${GPTC_INSTALL_LIBRARIES}\")
      else()
        file(INSTALL \${content} RENAME \${name} TYPE FILE
          DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${GPTC_INSTALL_LIBRARIES}\")
      endif()
    endforeach()")
else()
  set_target_properties(gptc gptc-opt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(TARGETS gptc gptc-opt DESTINATION bin)
foreach(part support job core trial train app main cpu mpi cuda host nccl cudnn emulator)
  if(TARGET gptc-${part})
    install(TARGETS gptc-${part} DESTINATION ${GPTC_INSTALL_LIBRARIES})
  endif()
endforeach()

# Generated programs include the headers, and `--emit source` copies all of it.
install(DIRECTORY support runtime DESTINATION ${GPTC_INSTALL_SOURCES})
install(FILES LICENSE DESTINATION ${GPTC_INSTALL_SOURCES})
install(FILES cmake/Emitted.cmake cmake/NvidiaLibraries.cmake cmake/Runtime.cmake
  DESTINATION ${GPTC_INSTALL_SOURCES}/cmake)
install(DIRECTORY ${GPTC_JSON_DIR}/ DESTINATION ${GPTC_INSTALL_SOURCES}/third_party/nlohmann)
install(DIRECTORY ${GPTC_FMT_DIR}/fmt ${GPTC_UTFCPP_DIR}/utf8 ${GPTC_CLI11_DIR}/CLI
  DESTINATION ${GPTC_INSTALL_SOURCES}/third_party)
install(FILES ${GPTC_XXHASH_DIR}/xxhash.h ${GPTC_UTFCPP_DIR}/utf8.h
  DESTINATION ${GPTC_INSTALL_SOURCES}/third_party)
if(TARGET gptc-cudnn)
  file(GLOB front_end ${GPTC_CUDNN_FRONTEND_DIR}/cudnn_frontend*.h
    ${GPTC_CUDNN_FRONTEND_DIR}/cudnn_backend_base.h)
  set(folder ${GPTC_INSTALL_SOURCES}/third_party/cudnn-frontend)
  install(FILES ${front_end} DESTINATION ${folder})
  install(DIRECTORY ${GPTC_CUDNN_FRONTEND_DIR}/cudnn_frontend DESTINATION ${folder})
endif()
if(GPTC_CUTLASS_FOUND)
  install(DIRECTORY ${GPTC_CUTLASS_DIR}/cutlass ${GPTC_CUTLASS_DIR}/cute
    DESTINATION ${GPTC_INSTALL_SOURCES}/third_party/cutlass)
endif()
install(DIRECTORY python DESTINATION ${GPTC_INSTALL_SOURCES} FILES_MATCHING PATTERN *.py PATTERN *.jinja
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs examples DESTINATION share/doc/gptc)
install(FILES README.md LICENSE DESTINATION share/doc/gptc)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME gptc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
