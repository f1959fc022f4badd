// The factory that generated source calls to make a GEMM with an epilogue.
#pragma once

#include "runtime/cpu/Gemm.h"
#include "runtime/cpu/TileTeam.h"

namespace gptc::cpu {

template <typename Epilogue, typename Team>
using EpilogueInvocation = detail::Invocation<&Epilogue::template run<Team>>;

template <typename Epilogue, typename Team>
void invokeEpilogue(const EpiloguePart &part, const Call &call) {
  EpilogueInvocation<Epilogue, Team>::run(Team(part), call);
}

template <typename Epilogue, typename Element, typename Unit = gemm::Fp32>
std::unique_ptr<Kernel> makeFusedMatmul(Device &device, const MatmulShape &shape,
                                        std::initializer_list<RowSum> sums) {
  using OnTile = TileTeam<Epilogue::shape, Element>;
  EpilogueFunctions functions{Epilogue::shape, invokeEpilogue<Epilogue, OnTile>, nullptr, nullptr,
                              EpilogueInvocation<Epilogue, OnTile>::outputs};
  if constexpr (Epilogue::shape.guesses)
    functions.checkGuesses = invokeEpilogue<Epilogue, FinishingTeam<true>>;
  if constexpr (Epilogue::shape.finishesRows)
    functions.finishRows = invokeEpilogue<Epilogue, FinishingTeam<false>>;
  return makeFusedMatmul(device, shape, gemm::on<Unit>, functions, {sums.begin(), sums.size()});
}

} // namespace gptc::cpu
