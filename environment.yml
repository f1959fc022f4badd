# Everything but CUDA that builds and runs gptc, without root. docs/guide/installing.md has the commands.
name: gptc
channels: [conda-forge, nodefaults]
dependencies:
  - clang>=21.1,<23
  - clangxx>=21.1,<23
  - lld
  - mlir>=21.1,<23
  - cmake>=3.22
  - ninja
  - zlib
  - zstd
  - libxml2-devel
  - openmpi
  - nlohmann_json
  - cli11
  - fmt
  - utfcpp
  - tomlplusplus
  - pcre2
  - libutf8proc
  - xxhash
  - libboost-devel
  - python>=3.10
  - pip
