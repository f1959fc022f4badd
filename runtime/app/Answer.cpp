#include "runtime/app/Answer.h"

#include "runtime/app/TokenChooser.h"
#include "runtime/job/Broadcasts.h"
#include "runtime/job/StopSignals.h"
#include "support/base/Format.h"

#include <iostream>

namespace gptc {

void answerPrompts(Executor &executor, const Config &config, const ChatRequest &request,
                   std::FILE *output) {
  Job &job = executor.job();
  const SavedModel model = request.model.find();
  const std::optional<Tokenizer> tokenizer = request.model.supportedTokenizerFor(model);
  const Decoding decoding = request.decodingFor(model, config, tokenizer);
  TokenChooser chooser(executor, config, model, tokenizer, decoding);
  const auto say = [output](const auto &line) {
    printTo(output, "{}\n", line);
    std::fflush(output);
  };
  const auto isInterrupted = [&] {
    bool interrupted = takeInterrupt();
    job.broadcast(&interrupted, sizeof interrupted);
    return interrupted;
  };

  recordInterrupts();
  say("ready");
  while (true) {
    std::string line;
    if (job.rank() == 0)
      std::getline(std::cin, line);
    line = broadcastList(job, line);
    if (line.empty())
      return;
    std::vector<int32_t> context = parseIds(line, config[keys::model::vocabSize], "the prompt");
    takeInterrupt();
    int64_t room =
        std::min(decoding.maxNewTokens, config[keys::train::seqLen] - std::ssize(context));
    for (; room > 0 && !isInterrupted() && chooser.extend(context); --room)
      say(context.back());
    say(room > 0 ? "end" : "length");
  }
}

} // namespace gptc
