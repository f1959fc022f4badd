// RUN: gptc-opt %s --gpt-name-products --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
gpt.state parameter @"h.3.mlp.c_fc.weight" : !w
gpt.state parameter @"h.3.attn.c_proj.weight" : !w
gpt.state parameter @"my mixer\22" : !w

// CHECK: gpt.linear {{.*}} loc("product mlp_up"(
// CHECK: gpt.linear {{.*}} loc("product attn_out"(
// CHECK: gpt.linear {{.*}} loc("product my_mixer_"(
// CHECK: gpt.linear {{.*}} loc("{{.*}}name-products.mlir"
func.func @forward(%x: !x, %given: !w) -> !x {
  %up = gpt.read @"h.3.mlp.c_fc.weight" : !w
  %out = gpt.read @"h.3.attn.c_proj.weight" : !w
  %own = gpt.read @"my mixer\22" : !w
  %0 = gpt.linear %x, %up : (!x, !w) -> !x
  %1 = gpt.linear %0, %out : (!x, !w) -> !x
  %2 = gpt.linear %1, %own : (!x, !w) -> !x
  %3 = gpt.linear %2, %given : (!x, !w) -> !x
  return %3 : !x
}

// FP8 leaves the head alone, and knows it by this name.
gpt.state parameter @"head.weight" : !w
gpt.state parameter @output : !w

// CHECK-LABEL: func.func @head_without_a_role
// CHECK: gpt.linear {{.*}} loc("product head_projection"(
// CHECK: gpt.linear {{.*}} loc("product head"(
func.func @head_without_a_role(%x: !x) -> !x {
  %inner = gpt.read @"head.weight" : !w
  %output = gpt.read @output : !w
  %0 = gpt.linear %x, %inner : (!x, !w) -> !x
  %1 = gpt.linear %0, %output : (!x, !w) -> !x
  return %1 : !x
}
