// Builds kernels. Programs are kept on disk, by device, driver and source.
#pragma once

#include "runtime/opencl/plan.h"

typedef ARRAY(Launch *) Launches;

// Gives each launch its kernel. Those that the session has not met yet are built as one program.
MUST_USE Status programs_build(Device *device, const Launches *launches);

// The same for the tuner: its programs are not kept on disk.
MUST_USE Status programs_build_trials(Device *device, const Launches *launches);

// True if the device can run the built kernel in work-groups of the launch's size.
bool launch_fits(const Launch *launch);

// Adds the binaries of the session's programs.
MUST_USE Status programs_export(const Device *device, Records *records);
