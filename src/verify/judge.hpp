#pragma once

#include "verify/evidence.hpp"
#include "verify/result.hpp"

namespace tpuport::verify {

Result judge(const Evidence& evidence);

/// Gives the result the status that follows from its findings.
void settle(Result& result);

}  // namespace tpuport::verify
