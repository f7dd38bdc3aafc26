// A model on its way through the compiler: import, passes, packing, output.
#pragma once

#include "codegen/driver/options.h"
#include "passes/integer/calibration.h"

typedef struct History History;

typedef enum { STAGE_BUILDING, STAGE_IMPORTED, STAGE_OPTIMIZED, STAGE_PACKED, STAGE_FAILED } Stage;

typedef struct Samples {
  Calibration calibration;
  aclc_sample_runner run;
  void *context;
  int count; // 0 without calibration
} Samples;

struct aclc_network {
  Arena *arena;
  const aclc_options *options;
  const char *path; // NULL unless it was read from a file
  Module *module;
  Stage stage;

  Status failure;    // the graph builder's first
  const char *scope; // the graph builder's name for new nodes

  Bytes source; // with the option "verify": the module before any pass, as a model.bin

  bool is_trial; // compiled only to verify another, so its steps are neither shown nor kept

  Samples samples;

  // In the module's arena.
  Names float_layers, notices;

  History *history; // for an HTML report
};

// Runs a public call under an arena guard, with numbers read and written in the "C" locale.
MUST_USE Status driver_guard(Status (*body)(void *context), void *context);

// An empty network. `aclc_network_free` destroys `arena`.
aclc_network *network_create(Arena *arena, const aclc_options *options);

// Consumes `cause`, and puts the model's path before each of its lines.
MUST_USE Status network_name_file(const aclc_network *network, Status cause);

// The format that `network_import` takes these contents for, or NULL.
const char *network_format_name(Bytes contents);

// Fills the module from a file of any format.
MUST_USE Status network_import(aclc_network *network, Bytes contents);

// Applies the options that change inputs and outputs, and verifies the module.
MUST_USE Status network_adjust_ports(aclc_network *network);

// Takes the network as far as `stage`, unless it is there already.
MUST_USE Status network_advance(aclc_network *network, Stage stage);
