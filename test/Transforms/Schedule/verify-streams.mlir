// RUN: gptc-opt %s -verify-diagnostics --exec-verify-streams

!b = memref<64xf32>
module attributes {gpt.mesh = #gpt.mesh<data 2, tensor 1>} {
  gpt.state gradient @whole : tensor<128xf32> arena 1024
  gpt.state gradient @shard : tensor<64xf32> sharding <shard_of 128 over data> within @whole at 0 by_rank
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  exec.collective @sum all_reduce over data of f32

  func.func @two_readers_and_a_wait() {
    %in = exec.alloc arena 0 : !b
    %out = exec.alloc arena 256 : !b
    %other = exec.alloc arena 512 : !b
    %0 = exec.launch @sum rows 1 ins(%in : !b) outs(%out : !b) -> !exec.started
    exec.launch @k rows 1 ins(%in : !b) outs(%other : !b)
    exec.done %0
    exec.launch @k rows 1 ins(%out : !b) outs(%in : !b)
    return
  }

  func.func @read_too_early() {
    %in = exec.alloc arena 0 : !b
    %other = exec.alloc arena 512 : !b
    // expected-note @+1 {{it started here}}
    %0 = exec.launch @sum rows 1 ins(%in : !b) outs(%in : !b) -> !exec.started
    // expected-error @+1 {{reads operand #0 while a collective writes byte 0}}
    exec.launch @k rows 1 ins(%in : !b) outs(%other : !b)
    exec.done %0
    return
  }

  func.func @source_reused_as_a_workspace() {
    %in = exec.alloc arena 0 : !b
    %out = exec.alloc arena 256 : !b
    %other = exec.alloc arena 512 : !b
    %reused = exec.alloc arena 0 : !b
    // expected-note @+1 {{it started here}}
    %0 = exec.launch @sum rows 1 ins(%in : !b) outs(%out : !b) -> !exec.started
    // expected-error @+1 {{writes operand #1 while a collective reads byte 0}}
    exec.launch @k rows 1 outs(%other : !b) workspace(%reused : !b)
    exec.done %0
    return
  }

  func.func @race_on_the_second_rank_only() {
    %whole = exec.state @whole : memref<128xf32>
    %upper = exec.view %whole[64] : memref<128xf32> to !b
    %shard = exec.state @shard : !b
    // expected-note @+1 {{it started here}}
    %0 = exec.launch @sum rows 1 ins(%upper : !b) outs(%upper : !b) -> !exec.started
    // expected-error @+1 {{writes operand #0 while a collective reads byte 1280}}
    exec.launch @k rows 1 outs(%shard : !b)
    exec.done %0
    return
  }

  func.func @into_the_next_entry() {
    %in = exec.alloc arena 0 : !b
    // expected-error @+1 {{is still under way when its entry point ends}}
    %0 = exec.launch @sum rows 1 ins(%in : !b) outs(%in : !b) -> !exec.started
    return
  }

  func.func @unscheduled() {
    %in = exec.alloc arena 0 : !b
    // expected-error @+1 {{has not been scheduled}}
    exec.launch @sum rows 1 ins(%in : !b) outs(%in : !b)
    return
  }
}
