#include "UpdateGroups.h"

#include "gptc/Dialect/Gpt/Formula.h"
#include "gptc/Transforms/Optimizers.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/base/Format.h"
#include "support/contract/KernelShapes.h"

#include <map>

using namespace mlir;

namespace gptc {
namespace {

/// The row length of flat state: long enough to amortise a row's reduction, and short enough to
/// waste little on padding.
constexpr int64_t flatColumns = 1024;

/// A parameter's state of one kind, or null. `slot` is empty for any kind but a slot.
gpt::StateOp stateOf(gpt::StateOp parameter, gpt::Kind kind, StringRef slot,
                     const SymbolTable &symbols) {
  if (kind == gpt::Kind::Parameter)
    return parameter;
  return symbols.lookup<gpt::StateOp>(slot.empty() ? parameter.getCompanionName(kind)
                                                   : parameter.getSlotName(slot));
}

/// Packs the parameters' states of one kind into a flat state. Returns null if they have none.
gpt::StateOp flatten(ArrayRef<gpt::StateOp> parameters, gpt::Kind kind, StringRef slot,
                     StringRef group, const SymbolTable &symbols) {
  const std::string name =
      ("flat." + group + "." + (slot.empty() ? gpt::stringifyKind(kind) : slot)).str();
  int64_t size = 0;
  Type element;
  bool host = false;
  for (gpt::StateOp parameter : parameters) {
    if (gpt::StateOp member = stateOf(parameter, kind, slot, symbols)) {
      member.setWithin(name);
      member.setOffset(size);
      element = member.getTensorType().getElementType();
      host = member.getHost();
    }
    // The same offsets must leave a 16-bit copy aligned too.
    size += roundUp(parameter.getTensorType().getNumElements(),
                    bufferAlignment / elementBytes(ElementType::BF16));
  }
  if (!element)
    return nullptr;
  gpt::StateOp flat =
      declareState(cast<ModuleOp>(symbols.getOp()), kind, name,
                   RankedTensorType::get({ceilDiv(size, flatColumns), flatColumns}, element));
  flat.setHost(host);
  if (!slot.empty())
    flat.setHolds(slot);
  return flat;
}

/// The axes along which any of the parameters is sharded or split.
Axes spreadOf(ArrayRef<gpt::StateOp> parameters) {
  Axes spread = Axes::None;
  for (gpt::StateOp parameter : parameters)
    spread =
        spread | parameter.getShardAxes() | parameter.getSplitAxes() | parameter.getRangeAxes();
  return spread;
}

/// `find(kind, slot)` gives each of the group's states.
UpdateGroup makeGroup(RateClass rates, int holders, ArrayRef<StringRef> slots,
                      function_ref<gpt::StateOp(gpt::Kind, StringRef)> find) {
  using enum gpt::Kind;
  UpdateGroup group{rates, holders, find(Parameter, ""), find(Gradient, ""), {}, {}};
  for (const StringRef slot : slots)
    group.slots.push_back(find(Slot, slot));
  group.copies = find(Copy, "");
  return group;
}

} // namespace

Axes normAxesOf(ArrayRef<gpt::StateOp> parameters, const Mesh &mesh) {
  // A stage cannot know how the others spread their parameters.
  return mesh.communicatorFor(mesh.pipeline > 1 ? Axes::All : spreadOf(parameters));
}

SmallVector<UpdateGroup> formGroups(ArrayRef<gpt::StateOp> parameters, ArrayRef<StringRef> slots,
                                    const SymbolTable &symbols, bool decayVectors) {
  const Mesh mesh = gpt::meshOf(symbols.getOp());
  const int summing = mesh.size(normAxesOf(parameters, mesh));
  SmallVector<UpdateGroup> groups;
  std::map<std::tuple<RateClass, int, bool>, SmallVector<gpt::StateOp>> alike;
  for (gpt::StateOp parameter : parameters) {
    const RateClass rates{parameter.getGroup() ? parameter.getGroupAttr().getInt() : -1,
                          !decayVectors && parameter.getTensorType().getRank() < 2};
    const int stages = parameter.getStages() ? static_cast<int>(parameter.getStages()->size()) : 1;
    const int holders = summing / mesh.size(spreadOf(parameter) | Axes::Pipeline) * stages;
    const StringRef ofMuon = gpt::muonSlot;
    UpdateGroup own = makeGroup(
        rates, holders, parameter.getMatrices() ? ArrayRef(ofMuon) : slots,
        [&](gpt::Kind kind, StringRef slot) { return stateOf(parameter, kind, slot, symbols); });
    const bool offloaded =
        parameter.getHost() || (own.copies && own.copies.getHost()) || own.gradients.getHost() ||
        llvm::any_of(own.slots, [](gpt::StateOp slot) { return slot.getHost(); });
    if (parameter.getMatrices() || parameter.getByRank() || (own.copies && own.copies.getByRank()))
      groups.push_back(own);
    else
      alike[{rates, holders, offloaded}].push_back(parameter);
  }
  for (const auto &[key, members] : alike) {
    const auto [rates, holders, offloaded] = key;
    const std::string name =
        strFormat("{}{}{}{}", rates.undecayed ? "undecayed" : "decayed",
                  rates.group < 0 ? "" : strFormat(".group{}", rates.group),
                  holders > 1 ? strFormat(".x{}", holders) : "", offloaded ? ".offloaded" : "");
    UpdateGroup &group =
        groups.emplace_back(makeGroup(rates, holders, slots, [&](gpt::Kind kind, StringRef slot) {
          return flatten(members, kind, slot, name, symbols);
        }));
    if (group.copies)
      group.copies.setParameter(group.weights.getSymName());
  }
  return groups;
}

} // namespace gptc
