set(includes ${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
list(TRANSFORM includes PREPEND -I)
foreach(folder Dialect/Gpt Dialect/Exec Transforms)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endforeach()

# Writes STEM.h.inc and STEM.cpp.inc with the -gen-KIND-decls and -gen-KIND-defs backends.
macro(gptc_tablegen source stem kind)
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${stem}.h.inc -gen-${kind}-decls ${includes} ${ARGN})
  mlir_tablegen(${stem}.cpp.inc -gen-${kind}-defs ${includes} ${ARGN})
endmacro()

gptc_tablegen(Dialect/Gpt/Base.td Dialect/Gpt/Dialect dialect -dialect=gpt)
gptc_tablegen(Dialect/Gpt/Attributes.td Dialect/Gpt/Enums enum)
gptc_tablegen(Dialect/Gpt/Attributes.td Dialect/Gpt/Attributes attrdef -attrdefs-dialect=gpt)
gptc_tablegen(Dialect/Gpt/Interfaces.td Dialect/Gpt/Interfaces op-interface)
gptc_tablegen(Dialect/Gpt/Ops.td Dialect/Gpt/Ops op)
gptc_tablegen(Dialect/Exec/Ops.td Dialect/Exec/Dialect dialect -dialect=exec)
gptc_tablegen(Dialect/Exec/Ops.td Dialect/Exec/Ops op)

set(LLVM_TARGET_DEFINITIONS Transforms/Passes.td)
mlir_tablegen(Transforms/Passes.h.inc -gen-pass-decls -name Gptc ${includes})
add_public_tablegen_target(gptc-tablegen)
