// RUN: gptc-opt %s '--gpt-freeze=globs=h.0.*,model.norm' | FileCheck %s
// RUN: not gptc-opt %s --gpt-freeze=globs=h.0.q 2>&1 | FileCheck %s --check-prefix=PART
// RUN: not gptc-opt %s --gpt-freeze=globs=nrom 2>&1 | FileCheck %s --check-prefix=NONE

// PART: names 'model.h.0.q' but not 'model.h.0.k'
// NONE: has 'nrom', which matches no parameter; did you mean 'norm'

module attributes {gpt.file_names = #gpt.file_names<prefix "model.">} {
  // CHECK: @qk : {{.*}} frozen
  gpt.state parameter @qk : tensor<4x2xf32>
      external [#gpt.external<"model.h.0.q", rows 2>, #gpt.external<"model.h.0.k", rows 2>]
  // CHECK: @gain : {{.*}} frozen
  gpt.state parameter @gain : tensor<2xf32> external [#gpt.external<"model.norm", rows 2>]
  // CHECK: @h.1.up
  // CHECK-NOT: frozen
  gpt.state parameter @h.1.up : tensor<4x2xf32>
}
