if(NOT GPTC_EMITTED)
  set(required REQUIRED)
endif()
# Static libraries come first, so that a generated executable needs neither on its machine.
find_library(GPTC_PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 ${required})
find_library(GPTC_UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc ${required})
find_path(GPTC_PCRE2_DIR pcre2.h ${required})
find_path(GPTC_UTF8PROC_DIR utf8proc.h ${required})
find_path(GPTC_XXHASH_DIR xxhash.h REQUIRED)
find_path(GPTC_FMT_DIR fmt/core.h REQUIRED)
find_path(GPTC_UTFCPP_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
find_path(GPTC_CLI11_DIR CLI/CLI.hpp REQUIRED)
find_package(Threads REQUIRED)

set(sources
  base/Crc32c.cpp base/Error.cpp base/Format.cpp base/Json.cpp base/Suggest.cpp base/Utf8.cpp
  config/AdapterFolder.cpp config/AdapterLayer.cpp config/ExpertFiles.cpp
  config/Arguments.cpp config/CompileConfig.cpp config/Config.cpp config/ConfigDifferences.cpp
  config/ConfigRules.cpp config/ConfigKeys.cpp
  config/ConfigLayers.cpp config/ConfigValues.cpp config/Families.cpp config/FamilyFiles.cpp
  config/HubNames.cpp config/ModelExport.cpp config/ObjectiveKeys.cpp
  config/ModelFolder.cpp config/ModelFolderKeys.cpp config/ModelFolderTensors.cpp
  config/ModelKeys.cpp config/ModelRules.cpp config/Settings.cpp
  contract/BatchInputs.cpp contract/CpuWorkspace.cpp contract/CudaWorkspace.cpp
  contract/Devices.cpp contract/Float8.cpp contract/Half.cpp
  contract/KernelCosts.cpp contract/Manifest.cpp contract/Nf4.cpp
  data/Blend.cpp data/ConversationFile.cpp data/Conversations.cpp data/Corpus.cpp
  data/DataFiles.cpp data/Dataset.cpp data/Glob.cpp
  data/LlmcHeader.cpp data/MegatronIndex.cpp data/NanoGptMeta.cpp data/Pickle.cpp
  data/Prefetcher.cpp data/Preparation.cpp data/RandomAccessFile.cpp
  data/Selection.cpp data/Signatures.cpp
  data/Packing.cpp data/Sources.cpp data/Strand.cpp data/Summary.cpp
  data/TokenFile.cpp data/Tokens.cpp data/Vocabulary.cpp
  run/Decoding.cpp run/Inputs.cpp run/Requests.cpp run/SourceFiles.cpp
  system/Binding.cpp system/CacheFolder.cpp system/Cgroup.cpp system/FileHash.cpp system/Files.cpp
  system/Hub.cpp system/JsonFile.cpp system/Launcher.cpp system/Machine.cpp system/Output.cpp
  system/Python.cpp system/Seal.cpp system/TokenCache.cpp
  tensors/MergeAdapter.cpp tensors/ScaledBlocks.cpp tensors/StackedExperts.cpp
  tensors/Nf4Files.cpp tensors/Nf4Matrix.cpp tensors/Safetensors.cpp tensors/TensorFiles.cpp
  text/Alphabets.cpp text/ByteLevel.cpp text/Chunks.cpp text/Detokenizer.cpp
  text/Export.cpp text/ForeignFormats.cpp
  text/JsonLines.cpp text/ProgressBar.cpp text/Stream.cpp text/TextFiles.cpp text/TokenWriter.cpp
  text/Tokenizer.cpp text/TokenizerFiles.cpp text/VocabularyStamp.cpp
  text/bpe/AddedTokens.cpp text/bpe/BpeCodec.cpp text/bpe/Companions.cpp text/bpe/Cuts.cpp
  text/bpe/Definition.cpp text/bpe/Dialect.cpp text/bpe/Load.cpp text/bpe/Merger.cpp
  text/bpe/Nfc.cpp text/bpe/Regex.cpp text/bpe/Seams.cpp text/bpe/SentencePiece.cpp
  text/bpe/Splitter.cpp
  weights/Base.cpp weights/ChatTokenizer.cpp weights/Checkpoint.cpp weights/CheckpointStore.cpp
  weights/FindBase.cpp weights/RunFolder.cpp weights/SavedModel.cpp)
set(links nlohmann_json::nlohmann_json Threads::Threads)
include_directories(SYSTEM ${GPTC_XXHASH_DIR} ${GPTC_UTFCPP_DIR} ${GPTC_CLI11_DIR})
if(GPTC_PCRE2_LIBRARY AND GPTC_UTF8PROC_LIBRARY AND GPTC_PCRE2_DIR AND GPTC_UTF8PROC_DIR)
  list(APPEND links ${GPTC_PCRE2_LIBRARY} ${GPTC_UTF8PROC_LIBRARY})
  include_directories(SYSTEM ${GPTC_PCRE2_DIR} ${GPTC_UTF8PROC_DIR})
else()
  message(STATUS "No PCRE2 or no utf8proc: BPE tokenizers are left out")
  list(FILTER sources EXCLUDE REGEX "^text/bpe/")
  set_source_files_properties(text/TokenizerFiles.cpp PROPERTIES COMPILE_DEFINITIONS GPTC_NO_BPE)
endif()
gptc_runtime_library(gptc-support SOURCES ${sources} LINKS ${links})
foreach(library gptc-support gptc-support-sanitized)
  target_include_directories(${library} SYSTEM PUBLIC ${GPTC_FMT_DIR})
endforeach()
# Format.cpp alone holds the code of {fmt}, for which it defines a macro before any header.
# Arguments.cpp alone holds CLI11's, which an edit beside it should not recompile.
set_source_files_properties(base/Format.cpp config/Arguments.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
