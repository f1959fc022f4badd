#include "GraphNotes.h"

#include "gptc/Analysis/SequenceMixing.h"
#include "gptc/Dialect/Gpt/Ops.h"
#include "gptc/Frontend/Frontend.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/base/Format.h"
#include "support/contract/Adapters.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace gptc {

namespace {

void describeExperts(const Config &config, std::vector<std::string> &lines) {
  const int64_t experts = config[keys::model::numLocalExperts];
  const int64_t each = config[keys::model::numExpertsPerTok];
  const bool sigmoids = config.has(keys::model::nGroup);
  const bool normalized = config.has(keys::model::normTopkProb)
                              ? config[keys::model::normTopkProb]
                              : config.is(keys::model::routerSoftmax, "after");
  lines.push_back(strFormat("each token takes {} of {}, {}; none is dropped", each,
                            formatCount(experts, "expert"),
                            sigmoids     ? "by sigmoids"
                            : normalized ? "with the softmax after the choice"
                                         : "with the softmax before the choice"));
  if (each == 1 && experts > 1 && normalized)
    lines.push_back(strFormat("warning: one choice always has the weight 1, so the loss teaches "
                              "the router nothing; set {}",
                              config.has(keys::model::normTopkProb)
                                  ? "'model.norm_topk_prob' to false"
                                  : "'model.router_softmax' to \"before\""));
  if (sigmoids && !config.has(keys::lora::rank) && config[keys::model::routerBiasUpdateRate] > 0)
    lines.push_back(strFormat("each step moves the balancing biases by {:g}",
                              config[keys::model::routerBiasUpdateRate]));
  const double weight = config[keys::model::routerAuxLossCoef];
  if (weight == 0 || !config[keys::model::outputRouterLogits])
    lines.push_back(strFormat("no load-balancing loss: {}",
                              weight == 0 ? "'model.router_aux_loss_coef' is 0"
                                          : "'model.output_router_logits' is false"));
  else
    lines.push_back(strFormat(
        "load-balancing loss {:g} in the {} convention, over each {}", weight,
        config[keys::model::routerAuxLossConvention],
        config.is(keys::model::routerAuxLossScope, "sequence") ? "sequence" : "micro-batch"));
}

void describeObjective(ModuleOp module, const Config &config, std::vector<std::string> &lines) {
  int64_t ofTeacher = 0, ofMuon = 0;
  for (auto state : module.getOps<gpt::StateOp>()) {
    const int64_t count = ShapedType::getNumElements(state.getUnpaddedShape());
    ofTeacher += state.isOfTeacher() && !state.getBuffer() ? count : 0;
    ofMuon += state.getMatrices() ? count : 0;
  }
  if (config.is(keys::train::objective, "dpo"))
    lines.push_back(
        strFormat("{} with beta {:g}, and without the model's own dropout",
                  config.has(keys::objective::graph) ? config[keys::objective::graph] : "DPO",
                  config[keys::dpo::beta]));
  if (ofTeacher > 0)
    lines.push_back(strFormat("distillation with weight {:g} at temperature {:g}; {} of the "
                              "parameters are the teacher's",
                              config[keys::distill::weight], config[keys::distill::temperature],
                              formatCount(ofTeacher)));
  if (config.is(keys::optimizer::kind, "muon") && config[keys::compiler::backward])
    lines.push_back(strFormat("{}Muon updates {}",
                              ofMuon ? "" : "warning: ", formatCount(ofMuon, "parameter")));
}

std::string describeAdapters(ModuleOp module, const Config &config) {
  llvm::SetVector<StringRef> adapted;
  for (auto state : module.getOps<gpt::StateOp>())
    for (const gpt::ExternalAttr tensor : state.getFileTensors())
      if (StringRef name = tensor.getName(); name.consume_back(adapterASuffix))
        adapted.insert(name.substr(name.rfind('.') + 1));
  const double dropout = config[keys::lora::dropout];
  return strFormat("LoRA of rank {} and scale {:g}{}, on {}{}", config[keys::lora::rank],
                   config.loraScale(), dropout > 0 ? strFormat(", with dropout {:g}", dropout) : "",
                   adapted.empty() ? "no module" : llvm::join(adapted, ", "),
                   config.has(keys::lora::modulesToSave)
                       ? "; in full, " + join(config[keys::lora::modulesToSave], ", ")
                       : "");
}

std::string describeQuantized(ModuleOp module, const Config &config) {
  int64_t weights = 0;
  for (auto state : module.getOps<gpt::StateOp>())
    weights += state.getQuantized() ? state.getTensorType().getNumElements() : 0;
  return strFormat("{} are stored in NF4{}", formatCount(weights, "weight"),
                   config[keys::model::doubleQuantize] ? ", with double quantization" : "");
}

} // namespace

std::vector<std::string> describeGraph(ModuleOp module, const Workload &workload,
                                       const Config &config) {
  std::vector<std::string> lines;
  if (config.has(keys::model::numLocalExperts))
    describeExperts(config, lines);
  auto forward = module.lookupSymbol<func::FuncOp>(gpt::forwardName);
  const DenseSet<Operation *> trainedOn = findTrainedOn(module);
  if (Operation *mixing = findSequenceMixing(module))
    lines.push_back(
        strFormat("{}the training depends on the micro-batch: keep it when the layout changes",
                  lineOf(mixing->getLoc())));

  DenseSet<StringRef> used;
  for (auto read : forward.getOps<gpt::ReadOp>())
    if (trainedOn.contains(read))
      used.insert(read.getState());
  DenseSet<Location> named;
  for (auto state : module.getOps<gpt::StateOp>())
    if (!used.contains(state.getSymName()) && named.insert(state.getLoc()).second)
      lines.push_back(strFormat("warning: {}the loss does not depend on '{}'",
                                lineOf(state.getLoc()), state.getSymName().str()));
  describeObjective(module, config, lines);
  if (workload.frozenParameters > 0)
    lines.push_back(strFormat("{} of {} are frozen",
                              formatCount(static_cast<int64_t>(workload.frozenParameters)),
                              formatCount(static_cast<int64_t>(workload.parameters), "parameter")));
  if (config.has(keys::lora::rank))
    lines.push_back(describeAdapters(module, config));
  if (config.has(keys::model::quantize))
    lines.push_back(describeQuantized(module, config));
  return lines;
}

} // namespace gptc
