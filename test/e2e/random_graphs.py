"""Random forward graphs, each as text in the gpt dialect and as a float64 NumPy function."""

import math

import numpy as np

BATCH, SEQUENCE, VOCABULARY = 2, 6, 11
TOKENS = (BATCH, SEQUENCE)
# One column, less than a vector, and a vector with a tail.
WIDTHS = (1, 4, 6, 18)


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _log_sum_exp(x):
    return np.logaddexp.reduce(x, axis=-1, keepdims=True)


def _rms(x):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 0.1)


_erf = np.vectorize(math.erf)
UNARY = {
    "neg": np.negative,
    "exp": np.exp,
    "tanh": np.tanh,
    "erf": _erf,
    "sin": np.sin,
    "cos": np.cos,
    "abs": np.abs,
    "square": np.square,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
}
OF_POSITIVES = {"log": np.log, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
}
REDUCTIONS = {
    "sum": lambda x: x.sum(axis=-1, keepdims=True),
    "mean": lambda x: x.mean(axis=-1, keepdims=True),
    "max": lambda x: x.max(axis=-1, keepdims=True),
    "log_sum_exp": _log_sum_exp,
}
OTHERS = (
    *("softmax", "rms_norm", "layer_norm", "swiglu", "linear", "where", "detach", "broadcast"),
    *("slice", "split", "concat", "reshape", "iota", "sum_rows"),
)
STEPS = (*UNARY, *OF_POSITIVES, *BINARY, *(f"reduce {name}" for name in REDUCTIONS), *OTHERS)


class Value:
    def __init__(self, name, example, batched):
        self.name, self.example, self.batched = name, example, batched
        self.shape = example.shape
        sizes = ["?" if batched and not axis else str(n) for axis, n in enumerate(self.shape)]
        self.type = f"tensor<{'x'.join([*sizes, 'f32' if example.dtype.kind == 'f' else 'i32'])}>"


class Graph:
    """Takes each of `STEPS` once, in a random order and on random operands."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.weights, self.states, self.lines, self.program = {}, [], [], []
        self.stream = self.rng.integers(VOCABULARY, size=BATCH * SEQUENCE + 1)
        self.tokens = Value("%tokens", self.stream[:-1].reshape(TOKENS), True)
        self.targets = Value("%targets", self.stream[1:].reshape(TOKENS), True)
        table = self.parameter((VOCABULARY, 6), role="vocabulary")
        self.pool = [self.op("embedding", lambda t, ids: t[ids], table, self.tokens)]
        self.unused = list(self.pool)
        for step in self.rng.permutation(STEPS):
            result = self.rescale(self.take(str(step), self.operand()))
            self.pool.append(result)
            self.unused.append(result)
        self.finish()

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def operand(self, fits=lambda _: True):
        """Mostly a recent value, which makes the chains that fuse."""
        values = [value for value in self.pool if fits(value)]
        value = values[-1] if self.rng.random() < 0.6 else self.pick(values)
        self.unused = [each for each in self.unused if each is not value]
        return value

    def define(self, function, operands, batched=None):
        example = np.asarray(function(*(each.example for each in operands)))
        batched = any(each.batched for each in operands) if batched is None else batched
        value = Value(f"%v{len(self.program)}", example, batched)
        self.program.append((value, function, operands))
        return value

    def op(self, name, function, *operands, attributes="", batched=None):
        value = self.define(function, operands, batched)
        self.print([value], name, operands, attributes)
        return value

    def print(self, results, name, operands, attributes):
        def join(values, field):
            return ", ".join(getattr(each, field) for each in values)

        self.lines.append(
            f"{join(results, 'name')} = gpt.{name} {join(operands, 'name')} {{{attributes}}}"
            f" : ({join(operands, 'type')}) -> ({join(results, 'type')})"
        )

    def constant(self, number):
        value = self.define(lambda: np.float64(number), [])
        self.lines.append(f"{value.name} = gpt.constant {number:.17e} : {value.type}")
        return value

    def parameter(self, shape, deviation=1.0, role="replicated"):
        name = f"p{len(self.weights)}"
        self.weights[name] = np.array(np.float32(self.rng.normal(0, deviation, shape)), np.float64)
        value = self.define(lambda: self.weights[name], [])
        self.states.append(
            f"gpt.state parameter @{name} : {value.type} init #gpt.fill<0.0> role {role}"
        )
        self.lines.append(f"{value.name} = gpt.read @{name} : {value.type}")
        return value

    def parameter_beside(self, x):
        """Of any shape that broadcasts to x's."""
        shape = x.shape[self.rng.integers(1, len(x.shape) + 1) :]
        return self.parameter(tuple(n if self.rng.random() < 0.7 else 1 for n in shape))

    def beside(self, x):
        def broadcasts(y):
            pairs = zip(x.shape, y.shape)
            return len(y.shape) == len(x.shape) and all(1 in (m, n) or m == n for m, n in pairs)

        if self.rng.random() < 0.5:
            return self.operand(broadcasts)
        value = self.parameter_beside(x)
        return self.unary(self.pick(list(UNARY)), value) if self.rng.random() < 0.3 else value

    def unary(self, name, x):
        return self.op(name, (UNARY | OF_POSITIVES)[name], x)

    def binary(self, name, x, y):
        return self.op(name, BINARY[name], x, y)

    def positive(self, x):
        return self.binary("add", self.unary("sigmoid", x), self.constant(0.5))

    def rescale(self, x):
        """Keeps values near 1, where no function saturates."""
        largest = np.abs(x.example).max()
        return self.binary("mul", x, self.constant(2 / largest)) if largest > 3 else x

    def linear(self, x, outputs, role="replicated"):
        weight = self.parameter((outputs, x.shape[-1]), x.shape[-1] ** -0.5, role)
        if self.rng.random() < 0.5:
            return self.op("linear", lambda x, w: x @ w.T, x, weight)
        bias = self.parameter((outputs,), role="replicated" if role == "row" else role)
        return self.op("linear", lambda x, w, b: x @ w.T + b, x, weight, bias)

    def reshape(self, x, shape):
        return self.op("reshape", lambda x: x.reshape(shape), x)

    def rows(self, x):
        """As one row for each token."""
        if x.shape[:2] == TOKENS:
            return self.reshape(x, (*TOKENS, -1))
        return self.binary("mul", self.reshape(x, (BATCH, 1, -1)), self.parameter((SEQUENCE, 1)))

    def take(self, step, x):
        if step in UNARY:
            return self.unary(step, x)
        if step in OF_POSITIVES:
            return self.unary(step, self.positive(x))
        if step in BINARY:
            pair = [x, self.beside(x)]
            lhs, rhs = pair if self.rng.random() < 0.5 else reversed(pair)
            lhs = self.positive(lhs) if step == "pow" else lhs
            return self.binary(step, lhs, self.positive(rhs) if step == "div" else rhs)
        if step.startswith("reduce"):
            return self.op(step, REDUCTIONS[step.split()[1]], x)
        return getattr(self, f"take_{step}")(x)

    def take_softmax(self, x):
        return self.op("softmax", lambda x: np.exp(x - _log_sum_exp(x)), x)

    def take_rms_norm(self, x):
        gain = self.parameter(x.shape[-1:])
        return self.op("rms_norm", lambda x, g: _rms(x) * g, x, gain, attributes="epsilon = 0.1")

    def take_layer_norm(self, x):
        def norm(x, gain, bias):
            return _rms(x - REDUCTIONS["mean"](x)) * gain + bias

        rows = [self.parameter(x.shape[-1:]) for _ in range(2)]
        return self.op("layer_norm", norm, x, *rows, attributes="epsilon = 0.1")

    def take_swiglu(self, x):
        up = self.operand(lambda y: y.shape == x.shape)
        return self.op("swiglu", lambda gate, up: gate * _sigmoid(gate) * up, x, up)

    def take_linear(self, x):
        hidden = self.unary(self.pick(list(UNARY)), self.linear(x, 6, "column"))
        return self.linear(self.rescale(hidden), self.pick(WIDTHS), "row")

    def take_where(self, x):
        operands = x, self.parameter_beside(x), self.beside(x), x
        return self.op("where lt", lambda a, b, c, d: np.where(a < b, c, d), *operands)

    def take_detach(self, x):
        return self.binary("mul", x, self.op("detach", lambda _: x.example, x))

    def take_broadcast(self, x):
        small = self.parameter_beside(x)
        wide = self.op("broadcast", lambda y: np.broadcast_to(y, x.shape), small, batched=True)
        return self.binary("mul", x, wide)

    def take_iota(self, x):
        axis = self.rng.integers(1, len(x.shape))
        indices = self.define(lambda: np.indices(x.shape)[axis], [], batched=True)
        self.lines.append(f"{indices.name} = gpt.iota {axis} : {indices.type}")
        return self.binary("add", x, self.op("convert", np.float64, indices))

    def take_sum_rows(self, x):
        total = self.op("sum_rows", lambda x: x.reshape(-1, x.shape[-1]).sum(0), x, batched=False)
        return self.binary("sub", x, self.rescale(total))

    def take_slice(self, x):
        axis = self.rng.integers(1, len(x.shape))
        start, end = sorted(self.rng.choice(x.shape[axis] + 1, 2, replace=False))
        attributes = f"dimension = {axis}, start = {start}"
        return self.op("slice", lambda x: x.take(range(start, end), axis), x, attributes=attributes)

    def take_split(self, x):
        """Rotates a dimension."""
        axes = [axis for axis in range(1, len(x.shape)) if x.shape[axis] > 1]
        if not axes:
            return self.take_split(self.linear(x, 6))
        axis = self.pick(axes)
        cut = self.rng.integers(1, x.shape[axis])
        pieces = [self.define(lambda x, i=i: np.split(x, [cut], axis)[i], [x]) for i in range(2)]
        self.print(pieces, "split", [x], f"dimension = {axis}")
        return self.concat(pieces[::-1], axis)

    def concat(self, pieces, axis):
        attributes = f"dimension = {axis}"
        return self.op(
            "concat", lambda *xs: np.concatenate(xs, axis), *pieces, attributes=attributes
        )

    def take_concat(self, x):
        return self.concat(
            [x, self.operand(lambda y: y.shape[:-1] == x.shape[:-1])], len(x.shape) - 1
        )

    def take_reshape(self, x):
        size = math.prod(x.shape[1:])
        shapes = [(size,), (1, size), (size, 1), (2, -1), (SEQUENCE, -1), (SEQUENCE, 2, -1)]
        fitting = [shape for shape in shapes if size % abs(math.prod(shape)) == 0]
        return self.reshape(x, (BATCH, *self.pick(fitting)))

    def finish(self):
        """Every value reaches the loss, through a head that may be scaled and capped."""
        x = self.rescale(self.concat([self.rows(each) for each in self.unused], 2))
        logits = self.linear(x, VOCABULARY, "vocabulary")
        for _ in range(self.rng.integers(4)):
            factor = self.parameter(self.pick([(), (VOCABULARY,)]))
            logits = self.binary(self.pick(["add", "mul"]), logits, factor)
            logits = self.unary(self.pick(["tanh", "silu", "neg"]), logits)
        smoothing, z_weight = self.pick([0.0, 0.1]), self.pick([0.0, 0.05])

        def cross_entropy(logits, targets):
            shares = np.eye(VOCABULARY)[targets] * (1 - smoothing) + smoothing / VOCABULARY
            return np.sum(shares * (_log_sum_exp(logits) - logits))

        self.loss = self.define(cross_entropy, [logits, self.targets], batched=False)
        squares = self.define(lambda x: np.sum(_log_sum_exp(x) ** 2), [logits], batched=False)
        attributes = f"label_smoothing = {smoothing}"
        self.print([self.loss, squares], "cross_entropy", [logits, self.targets], attributes)
        self.define(lambda loss, z: loss + z_weight * z, [self.loss, squares])
        ids, types = self.tokens.type, f"tensor<f32>, {logits.type}"
        self.text = "\n".join(
            [
                *self.states,
                f"func.func @forward(%tokens: {ids}, %targets: {ids}) -> ({types}) {{",
                *self.lines,
                f'gpt.metric "z" {squares.name} weight {z_weight} per_target : tensor<f32>',
                f"return {self.loss.name}, {logits.name} : {types}",
                "}",
            ]
        )

    def objective(self):
        """What is minimized, at the present `weights`."""
        values = {self.tokens: self.tokens.example, self.targets: self.targets.example}
        for value, function, operands in self.program:
            values[value] = function(*(values[each] for each in operands))
        return values[value] / (BATCH * SEQUENCE)

    def slope(self, name, direction, step=1e-6):
        """A finite difference. In float64 its step can be too small to cross a kink."""
        weight = self.weights[name]
        ends = []
        for sign in (1, -1):
            self.weights[name] = weight + sign * step * direction
            ends.append(self.objective())
        self.weights[name] = weight
        return (ends[0] - ends[1]) / (2 * step)
