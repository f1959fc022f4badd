// The interface through which passes query a kernel without knowing its kind.
#ifndef GPTC_EXEC_INTERFACES
#define GPTC_EXEC_INTERFACES

include "mlir/IR/OpBase.td"

def KernelDefinition : OpInterface<"KernelDefinition"> {
  let cppNamespace = "::gptc::exec";
  let description = [{ An op that `exec.launch` can name. }];
  let methods = [
    InterfaceMethod<"The scratch memory that a launch needs, with at most `threads` on the CPU.",
                    "int64_t", "getWorkspaceBytes",
                    (ins "::gptc::Backend":$backend, "int64_t":$rows, "int":$threads), "",
                    "return 0;">,
    InterfaceMethod<"Whether a launch sets all `elements` of an output, and reads none of them.",
                    "bool", "overwrites",
                    (ins "unsigned":$operand, "int64_t":$elements, "int64_t":$rows), "",
                    "return false;">,
    InterfaceMethod<"Which of the device's peak rates applies to it.",
                    "::gptc::Arithmetic", "getArithmetic", (ins), "",
                    "return ::gptc::Arithmetic::Fp32;">,
    InterfaceMethod<[{
      What a launch must compute and move, at the least. A generated kernel must be staged. A
      collective's bytes are those that each rank sends.
    }], "::gptc::Work", "getWork", (ins "::gptc::exec::LaunchOp &":$launch)>
  ];
}

#endif
