// Each activation has inputs of its own, so a failure names it.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0 fuse=false' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!x = tensor<?x5x9xf32>
!table = tensor<5x9xf32>

// CHECK: gelu_erf agrees
gpt.state parameter @gelu_erf : !table init #gpt.normal<1.5>
// CHECK: gelu_tanh agrees
gpt.state parameter @gelu_tanh : !table init #gpt.normal<1.5>
// CHECK: swiglu_gate agrees
gpt.state parameter @swiglu_gate : !table init #gpt.normal<1.0>
// CHECK: swiglu_up agrees
gpt.state parameter @swiglu_up : !table init #gpt.normal<1.0>
// CHECK: dropout agrees
gpt.state parameter @dropout : !table init #gpt.normal<0.5>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %ta = gpt.read @gelu_erf : !table
  %tb = gpt.read @gelu_tanh : !table
  %tc = gpt.read @swiglu_gate : !table
  %td = gpt.read @swiglu_up : !table
  %te = gpt.read @dropout : !table
  %a = gpt.embedding %ta, %tokens : (!table, !ids) -> !x
  %b = gpt.embedding %tb, %tokens : (!table, !ids) -> !x
  %c = gpt.embedding %tc, %tokens : (!table, !ids) -> !x
  %d = gpt.embedding %td, %tokens : (!table, !ids) -> !x
  %e = gpt.embedding %te, %tokens : (!table, !ids) -> !x
  %0 = gpt.gelu %a : (!x) -> !x
  %1 = gpt.gelu %b {tanh} : (!x) -> !x
  %2 = gpt.swiglu %c, %d : (!x, !x) -> !x
  %3 = gpt.dropout %e {rate = 0.3} : (!x) -> !x
  %4 = gpt.add %0, %1 : (!x, !x) -> !x
  %5 = gpt.add %2, %3 : (!x, !x) -> !x
  %logits = gpt.add %4, %5 : (!x, !x) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
