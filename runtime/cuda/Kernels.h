// The one header that a generated CUDA program includes.
#pragma once

#include "runtime/cuda/AttentionKernels.h"
#include "runtime/cuda/MakeDevice.h"
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/Rows.h"
#include "runtime/cuda/ScatterKernels.h"
