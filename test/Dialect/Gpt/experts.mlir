// RUN: gptc-opt %s -split-input-file -verify-diagnostics

func.func @more_choices_than_scores(%s: tensor<4x2xf32>) {
  // expected-error @+1 {{makes 3 choices, expected 1 to 2}}
  %g, %c = gpt.top_k %s : (tensor<4x2xf32>) -> (tensor<4x3xf32>, tensor<4x3xi32>)
  return
}

// -----

func.func @too_many_experts(%c: tensor<1x4x2xi32>) {
  // expected-error @+1 {{has 1025 experts, expected 1 to 1024}}
  %o, %n = gpt.sort_choices %c : (tensor<1x4x2xi32>) -> (tensor<1x4x2x3xi32>, tensor<1025xi32>)
  return
}

// -----

func.func @dispatch_unsorted(%x: tensor<1x4x8xf32>, %o: tensor<1x4x2x3xi32>) {
  // expected-error @+1 {{needs its order straight from gpt.sort_choices}}
  %r = gpt.dispatch %x, %o : (tensor<1x4x8xf32>, tensor<1x4x2x3xi32>) -> tensor<1x4x2x8xf32>
  return
}

// -----

func.func @combine_unsorted(%r: tensor<1x4x2x8xf32>, %o: tensor<1x4x2x3xi32>) {
  // expected-error @+1 {{needs its order straight from gpt.sort_choices}}
  %x = gpt.combine %r, %o : (tensor<1x4x2x8xf32>, tensor<1x4x2x3xi32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @counts_unsorted(%r: tensor<1x4x2x8xf32>, %w: tensor<15x8xf32>, %n: tensor<3xi32>) {
  // expected-error @+1 {{needs its counts straight from gpt.sort_choices}}
  %h = gpt.grouped_linear %r, %w, %n
      : (tensor<1x4x2x8xf32>, tensor<15x8xf32>, tensor<3xi32>) -> tensor<1x4x2x5xf32>
  return
}

// -----

func.func @counts_of_other_rows(%r: tensor<1x4x1x8xf32>, %w: tensor<15x8xf32>, %c: tensor<1x4x2xi32>) {
  %o, %n = gpt.sort_choices %c : (tensor<1x4x2xi32>) -> (tensor<1x4x2x3xi32>, tensor<3xi32>)
  // expected-error @+1 {{but its counts are of 'tensor<1x4x2xi32>'}}
  %h = gpt.grouped_linear %r, %w, %n
      : (tensor<1x4x1x8xf32>, tensor<15x8xf32>, tensor<3xi32>) -> tensor<1x4x1x5xf32>
  return
}

// -----

func.func @uneven_groups(%s: tensor<4x10xf32>) {
  // expected-error @+1 {{cannot divide 10 columns into 4 equal groups}}
  %g, %c = gpt.sigmoid_top_k %s {groups = 4} : (tensor<4x10xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>)
  return
}

// -----

func.func @groups_without_a_best_two(%s: tensor<4x4xf32>) {
  // expected-error @+1 {{cannot divide 4 columns into 4 equal groups of two or more}}
  %g, %c = gpt.sigmoid_top_k %s {groups = 4, kept_groups = 2}
      : (tensor<4x4xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>)
  return
}

// -----

func.func @more_kept_than_groups(%s: tensor<4x8xf32>) {
  // expected-error @+1 {{keeps 3 groups, expected 1 to 2}}
  %g, %c = gpt.sigmoid_top_k %s {groups = 2, kept_groups = 3}
      : (tensor<4x8xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>)
  return
}

// -----

func.func @more_choices_than_kept_columns(%s: tensor<4x8xf32>) {
  // expected-error @+1 {{makes 3 choices, expected 1 to 2}}
  %g, %c = gpt.sigmoid_top_k %s {groups = 4, kept_groups = 1}
      : (tensor<4x8xf32>) -> (tensor<4x3xf32>, tensor<4x3xi32>)
  return
}

// -----

gpt.state parameter @learned : tensor<4xf32>

func.func @balancing_a_learned_bias(%n: tensor<4xi32>) {
  %b = gpt.read @learned : tensor<4xf32>
  // expected-error @+1 {{needs its bias straight from a gpt.read of a `buffer`}}
  gpt.balance_bias %b, %n rate 0.1 : tensor<4xf32>, tensor<4xi32>
  return
}

// -----

// expected-error @+1 {{can be a `buffer` only if it is a replicated parameter of one row}}
gpt.state parameter @split : tensor<4xf32> role column buffer
