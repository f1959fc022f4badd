// RUN: gptc-opt %s -split-input-file -verify-diagnostics --exec-verify-memory

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @clobbered_while_live() {
    %a = exec.alloc arena 0 : memref<100xf32>
    %b = exec.alloc arena 256 : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    exec.launch @k rows 1 outs(%b : memref<100xf32>)
    // expected-error @+1 {{uses operand #0 after another buffer has taken its bytes}}
    exec.launch @k rows 1 ins(%a : memref<100xf32>) outs(%b : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @output_over_input() {
    %a = exec.alloc arena 0 : memref<100xf32>
    %b = exec.alloc arena 0 : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    // expected-error @+1 {{uses operand #0 after another buffer has taken its bytes}}
    exec.launch @k rows 1 ins(%a : memref<100xf32>) outs(%b : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @uninitialised() {
    %a = exec.alloc arena 0 : memref<100xf32>
    %b = exec.alloc arena 512 : memref<100xf32>
    // expected-error @+1 {{reads operand #0 before anything writes it}}
    exec.launch @k rows 1 ins(%a : memref<100xf32>) outs(%b : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @past_the_end() {
    // expected-error @+1 {{takes bytes 768 to 1168, outside 0 to 1024}}
    %a = exec.alloc arena 768 : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  gpt.state input @s : tensor<f32> arena 0
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @over_state() {
    // expected-error @+1 {{takes bytes 0 to 400, outside 4 to 1024}}
    %a = exec.alloc arena 0 : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @misaligned() {
    // expected-error @+1 {{starts at byte 4, expected a multiple of 256}}
    %a = exec.alloc arena 4 : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @unplaced() {
    // expected-error @+1 {{has no place in the arena}}
    %a = exec.alloc : memref<100xf32>
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024} {
  gpt.state input @a : tensor<100xf32> arena 0
  // expected-error @+1 {{overlaps another state}}
  gpt.state input @b : tensor<f32> arena 256
}

// -----

module attributes {exec.arena_bytes = 1024} {
  gpt.state parameter @flat : tensor<100xf32> arena 0
  // expected-error @+1 {{takes bytes 256 to 512, outside 0 to 400}}
  gpt.state parameter @member : tensor<64xf32> within @flat at 64
}

// -----

// expected-error @+1 {{has not been packed}}
module {
}

// -----

module attributes {exec.arena_bytes = 1024, exec.host_bytes = 1024} {
  exec.scatter @k {table_rows = 1, columns = 1, stride_values = 1, values = f32}
  func.func @wrong_side() {
    %a = exec.alloc host arena 0 : memref<100xf32>
    // expected-error @+1 {{needs operand #0 in the device's memory}}
    exec.launch @k rows 1 outs(%a : memref<100xf32>)
    return
  }
}

// -----

module attributes {exec.arena_bytes = 1024, exec.host_bytes = 256} {
  // expected-error @+1 {{takes bytes 0 to 400, outside 0 to 256}}
  gpt.state parameter @beyond_the_hosts_arena : tensor<100xf32> host arena 0
}
