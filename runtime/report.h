#pragma once

#include "aclc/run.h"
#include "support/status.h"

// As `aclc_session_steps`. It also tells how many of each step's bytes are constants.
MUST_USE Status report_steps(aclc_session *session, const aclc_step **steps,
                             const double **constant_bytes, int *count);
