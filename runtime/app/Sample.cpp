#include "runtime/app/Sample.h"

#include "runtime/app/TokenChooser.h"
#include "support/base/Format.h"
#include "support/text/Detokenizer.h"

namespace gptc {

void sample(Executor &executor, const Config &config, const SampleRequest &request,
            std::FILE *output) {
  const SavedModel model = request.model.find();
  const std::optional<Tokenizer> tokenizer = request.model.tokenizerFor(model);
  std::vector<int32_t> context = request.encodePrompt(tokenizer, config[keys::model::vocabSize]);
  const Decoding decoding = request.decodingFor(model, config, tokenizer);
  TokenChooser chooser(executor, config, model, tokenizer, decoding);

  const auto print = [output](const std::string &text) {
    std::fwrite(text.data(), 1, text.size(), output);
    std::fflush(output);
  };
  print(request.prompt);
  std::optional<Detokenizer> detokenizer;
  if (tokenizer)
    detokenizer.emplace(*tokenizer, /*opens=*/request.prompt.empty());
  for (int64_t i = 0; i < decoding.maxNewTokens && chooser.extend(context); ++i)
    print(detokenizer ? detokenizer->push(context.back()) : strFormat(" {}", context.back()));
  print(detokenizer ? detokenizer->finish() + "\n" : "\n");
}

} // namespace gptc
