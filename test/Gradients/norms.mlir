// Each norm has inputs of its own, so a failure names it.
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=0 fuse=false' | gptc-emit cpu -o %t && %t gradients | FileCheck %s
// RUN: %if cuda %{ gptc-opt %s --gpt-pipeline='micro-batch=2 loss-chunk=4 cuda' | gptc-emit cuda-emulated -o %t && %t gradients | FileCheck %s %}

!ids = tensor<?x5xi32>
!x = tensor<?x5x19xf32>
!table = tensor<5x19xf32>
!row = tensor<19xf32>

// CHECK: layer_norm_input agrees
gpt.state parameter @layer_norm_input : !table init #gpt.normal<1.0>
// CHECK: layer_norm_gain agrees
gpt.state parameter @layer_norm_gain : !row init #gpt.normal<1.0>
// CHECK: layer_norm_bias agrees
gpt.state parameter @layer_norm_bias : !row init #gpt.normal<1.0>
// CHECK: rms_norm_input agrees
gpt.state parameter @rms_norm_input : !table init #gpt.normal<1.0>
// CHECK: rms_norm_gain agrees
gpt.state parameter @rms_norm_gain : !row init #gpt.normal<1.0>

func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !x) {
  %a = gpt.read @layer_norm_input : !table
  %ag = gpt.read @layer_norm_gain : !row
  %ab = gpt.read @layer_norm_bias : !row
  %b = gpt.read @rms_norm_input : !table
  %bg = gpt.read @rms_norm_gain : !row
  %0 = gpt.embedding %a, %tokens : (!table, !ids) -> !x
  %1 = gpt.layer_norm %0, %ag, %ab {epsilon = 0.1} : (!x, !row, !row) -> !x
  %2 = gpt.embedding %b, %tokens : (!table, !ids) -> !x
  %3 = gpt.rms_norm %2, %bg {epsilon = 0.1} : (!x, !row) -> !x
  %logits = gpt.add %1, %3 : (!x, !x) -> !x
  %loss = gpt.cross_entropy %logits, %targets : (!x, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !x
}
