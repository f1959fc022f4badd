#include "ModelBuilder.h"

using namespace mlir;

namespace gptc {

static constexpr StringLiteral headName = "lm_head.weight";

ModelBuilder::ModelBuilder(ModuleOp module, CompileConfig config, StringRef prefix)
    : config(config), width(config[keys::model::hiddenSize]), sequence(config[keys::train::seqLen]),
      layers(config[keys::model::numHiddenLayers]),
      deviation(config[keys::model::initializerRange]), module(module), prefix(prefix),
      builder(OpBuilder::atBlockEnd(module.getBody())), b(builder, module.getLoc()) {
  const Type ids = RankedTensorType::get({ShapedType::kDynamic, sequence}, builder.getI32Type());
  const bool documents = config[keys::data::maskDocuments];
  forward = b.create<func::FuncOp>(
      gpt::forwardName, builder.getFunctionType(SmallVector<Type>(2 + documents, ids), {}));
  builder.setInsertionPointToStart(forward.addEntryBlock());
  if (documents) {
    forward.setArgAttr(2, gpt::inputAttrName, builder.getStringAttr(gpt::documentStartsName));
    documentStarts = forward.getArgument(2);
  }
}

gpt::Expr ModelBuilder::positions() {
  return b.make<gpt::PositionsOp>(tokens().getType(), tokens(), documentStarts);
}

gpt::RotaryTableOp ModelBuilder::rotaryTable(const RotaryFrequencies &frequencies) {
  SmallVector<int64_t> shape{sequence, 1, std::ssize(frequencies.radians)};
  if (documentStarts)
    shape.insert(shape.begin(), ShapedType::kDynamic);
  const Type angles = RankedTensorType::get(shape, builder.getF32Type());
  return b.create<gpt::RotaryTableOp>(
      angles, angles, documentStarts ? positions() : Value(),
      builder.getDenseF32ArrayAttr(frequencies.radians),
      frequencies.scale == 1 ? nullptr : builder.getF64FloatAttr(frequencies.scale));
}

gpt::Expr ModelBuilder::rotate(gpt::Expr heads, gpt::RotaryTableOp table) {
  return b.make<gpt::RotaryOp>(heads.getType(), heads, table.getCos(), table.getSin(),
                               config.valueOr(keys::model::ropeInterleave, false));
}

Attribute ModelBuilder::external(const std::string &name, int64_t rows, bool transposed) {
  return gpt::ExternalAttr::get(module.getContext(), name == headName ? name : prefix + name, rows,
                                transposed);
}

Attribute ModelBuilder::normal(double deviation, int64_t byDepthFrom, int64_t zeroRow) {
  return gpt::NormalAttr::get(module.getContext(), builder.getF64FloatAttr(deviation), byDepthFrom,
                              0, zeroRow);
}

Attribute ModelBuilder::fill(double value) {
  return gpt::FillAttr::get(module.getContext(), builder.getF64FloatAttr(value));
}

gpt::StateOp ModelBuilder::declare(const std::string &name, ArrayRef<int64_t> shape, Attribute init,
                                   gpt::Role role, ArrayRef<Attribute> externals) {
  // Several kinds of layer may have the parameter.
  if (auto known = module.lookupSymbol<gpt::StateOp>(name))
    return known;
  OpBuilder declarations(forward);
  auto state = gpt::StateOp::create(declarations, module.getLoc(), gpt::Kind::Parameter, name,
                                    RankedTensorType::get(shape, builder.getF32Type()));
  if (StringRef(name).contains(gpt::StateOp::layerPlaceholder))
    state.setLayers(layers);
  state.setInitAttr(init);
  state.setRole(role);
  state.setExternalsAttr(builder.getArrayAttr(externals));
  return state;
}

gpt::StateOp ModelBuilder::table(const std::string &name, int64_t rows, gpt::Role role,
                                 std::optional<double> ownDeviation,
                                 std::optional<int64_t> padding) {
  return declare(name, {rows, width},
                 normal(ownDeviation.value_or(deviation), -1, padding.value_or(-1)), role,
                 external(name, rows));
}

gpt::Expr ModelBuilder::lookUp(gpt::StateOp table, gpt::Expr ids, std::optional<int64_t> padding) {
  return b.make<gpt::EmbeddingOp>(
      table.getTensorType().clone({ShapedType::kDynamic, sequence, width}),
      b.make<gpt::ReadOp>(table), ids, Value(),
      padding ? builder.getI64IntegerAttr(*padding) : nullptr);
}

gpt::Expr ModelBuilder::project(gpt::Expr x, const Projection &projection) {
  constexpr StringLiteral placeholder = "{expert}.";
  const int64_t copies = projection.counts ? gpt::shapeOf(projection.counts).front() : 1;
  const auto spell = [&](std::string name, const std::string &expert) {
    return projection.counts ? name.replace(name.find(placeholder), placeholder.size(), expert)
                             : name;
  };
  int64_t outputs = 0;
  SmallVector<Attribute> weights;
  SmallVector<Attribute> biases;
  for (int64_t copy = 0; copy < copies; ++copy) {
    for (const Projection::Part &part : projection.parts) {
      const std::string name = spell(part.name, std::to_string(copy) + ".");
      outputs += part.outputs;
      weights.push_back(external(name + ".weight", part.outputs, projection.transposedInFiles));
      biases.push_back(external(name + ".bias", part.outputs));
    }
  }
  const std::string name = spell(
      projection.parts.size() == 1 ? projection.parts.front().name : projection.fusedName, "");
  const Value weight = b.make<gpt::ReadOp>(
      declare(name + ".weight", {outputs, gpt::shapeOf(x).back()},
              normal(projection.deviation, projection.byDepthFrom), projection.role, weights));
  Value bias;
  if (projection.bias) {
    // A row-parallel projection splits its inputs, so each rank needs the whole bias.
    const gpt::Role role =
        projection.role == gpt::Role::Row ? gpt::Role::Replicated : projection.role;
    bias = b.make<gpt::ReadOp>(declare(name + ".bias", outputs, fill(0), role, biases));
  }
  const Type type = gpt::withColumns(x, outputs / copies);
  if (projection.counts)
    return b.make<gpt::GroupedLinearOp>(type, x, weight, projection.counts, bias);
  return b.make<gpt::LinearOp>(type, x, weight, bias);
}

gpt::Expr ModelBuilder::vector(const std::string &name, int64_t size, double value,
                               gpt::Role role) {
  return parameter(name, size, fill(value), role);
}

gpt::Expr ModelBuilder::parameter(const std::string &name, ArrayRef<int64_t> shape, Attribute init,
                                  gpt::Role role) {
  return b.make<gpt::ReadOp>(declare(name, shape, init, role, external(name, shape.front())));
}

gpt::Expr ModelBuilder::layerNorm(gpt::Expr x, const std::string &name, bool bias) {
  const Value gain = vector(name + ".weight", width, 1);
  return b.make<gpt::LayerNormOp>(x.getType(), x, gain,
                                  bias ? vector(name + ".bias", width, 0) : Value(),
                                  APFloat(config[keys::model::layerNormEpsilon]));
}

gpt::Expr ModelBuilder::gelu(gpt::Expr x) {
  return b.make<gpt::GeluOp>(x.getType(), x, !config.is(keys::model::activationFunction, "gelu"));
}

gpt::Expr ModelBuilder::dropout(gpt::Expr x, double rate) {
  if (rate == 0)
    return x;
  return b.make<gpt::DropoutOp>(x.getType(), x, Value(), builder.getF64FloatAttr(rate), nullptr,
                                nullptr);
}

gpt::Expr ModelBuilder::splitHeads(gpt::Expr x, int64_t size) const {
  return x.reshape({ShapedType::kDynamic, sequence, gpt::shapeOf(x).back() / size, size});
}

gpt::Expr ModelBuilder::joinHeads(gpt::Expr heads) const {
  const ArrayRef<int64_t> shape = gpt::shapeOf(heads);
  return heads.reshape({shape[0], sequence, shape[2] * shape[3]});
}

gpt::Expr ModelBuilder::attend(ArrayRef<gpt::Expr> queryKeyValue, const AttentionOptions &options) {
  const Value query = queryKeyValue[0], value = queryKeyValue[2];
  const ArrayRef<int64_t> shape = gpt::shapeOf(query);
  const Type result = gpt::withColumns(query, gpt::shapeOf(value).back());
  const Type statistics = gpt::typeOf(query).clone({shape[0], shape[2], sequence});
  const auto unlessZero = [&](double number) {
    return number > 0 ? builder.getF64FloatAttr(number) : nullptr;
  };
  return b.make<gpt::AttentionOp>(
      result, statistics, query, queryKeyValue[1], value, Value(), documentStarts, options.sinks,
      builder.getF64FloatAttr(options.scale), unlessZero(options.dropout), nullptr, nullptr,
      options.window ? builder.getI64IntegerAttr(options.window) : nullptr,
      unlessZero(options.softcap));
}

/// The shortest start of `kinds` that gives all of them when it is repeated.
static ArrayRef<int64_t> shortestPattern(ArrayRef<int64_t> kinds) {
  size_t period = 1;
  while (kinds.drop_front(period) != kinds.drop_back(period))
    ++period;
  return kinds.take_front(period);
}

gpt::Expr ModelBuilder::repeat(gpt::Expr x, Block block, ArrayRef<int64_t> kinds,
                               MutableArrayRef<gpt::Expr> carried) {
  const auto after = [&](Value first) {
    SmallVector<Value> values{first};
    llvm::append_range(values, carried);
    return values;
  };
  const auto carry = [&](ValueRange values) {
    for (auto [each, value] : llvm::zip(carried, values.drop_front()))
      each = b(value);
    return b(values.front());
  };
  const SmallVector<Value> inputs = after(x);
  const int64_t bodies = kinds.empty() ? 1 : *llvm::max_element(kinds) + 1;
  auto op = b.create<gpt::RepeatOp>(
      TypeRange(ValueRange(inputs)), layers, inputs,
      bodies > 1 ? builder.getDenseI64ArrayAttr(shortestPattern(kinds)) : nullptr, bodies);
  const OpBuilder::InsertionGuard guard(builder);
  for (const int64_t kind : llvm::seq(bodies)) {
    mlir::Block *body = builder.createBlock(&op->getRegion(kind), {}, op.getResultTypes(),
                                            SmallVector<Location>(inputs.size(), op.getLoc()));
    b.create<gpt::YieldOp>(after(block(carry(body->getArguments()), kind)));
  }
  return carry(op.getResults());
}

void ModelBuilder::finish(gpt::Expr x, gpt::StateOp embedding, SmallVector<StringRef> ignored,
                          std::optional<double> headDeviation) {
  const int64_t vocabulary = embedding.getTensorType().getDimSize(0);
  gpt::StateOp head = embedding;
  if (config[keys::model::tieWordEmbeddings])
    ignored.push_back(headName);
  else
    head = table(headName.str(), vocabulary, gpt::Role::Vocabulary, headDeviation);
  gpt::Expr logits =
      b.make<gpt::LinearOp>(gpt::withColumns(x, vocabulary), x, b.make<gpt::ReadOp>(head), Value());
  if (const double cap = config.valueOr(keys::model::finalLogitSoftcapping, 0); cap > 0)
    logits = (logits * (1 / cap)).apply<gpt::TanhOp>() * cap;
  const Type scalar = RankedTensorType::get({}, builder.getF32Type());
  const Value loss = b.create<gpt::CrossEntropyOp>(scalar, Type(), logits, forward.getArgument(1),
                                                   nullptr, nullptr)
                         .getLoss();
  auto end = b.create<func::ReturnOp>(ValueRange{loss, logits});
  forward.setType(builder.getFunctionType(forward.getArgumentTypes(), end.getOperandTypes()));
  module->setAttr(gpt::fileNamesAttrName,
                  gpt::FileNamesAttr::get(module.getContext(), prefix,
                                          llvm::map_to_vector(ignored, [&](StringRef name) {
                                            return builder.getStringAttr(name);
                                          })));
}

} // namespace gptc
