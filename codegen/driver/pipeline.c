// Runs the passes that the options ask for, and then packs the weights.
#include "codegen/codegen.h"
#include "codegen/driver/float_layers.h"
#include "codegen/driver/network.h"
#include "codegen/driver/report.h"
#include "ir/text.h"
#include "ir/verify.h"

static Status finish_step(aclc_network *network, const char *name) {
  const aclc_options *options = network->options;
  if (network->is_trial)
    return STATUS_OK;
  if (options->dump_stream && (options->dump_all || names_contain(&options->dumped, name))) {
    fprintf(options->dump_stream, "# after %s\n", name);
    text_print(options->dump_stream, network->module, true);
    fflush(options->dump_stream);
  }
  return options->emit == EMIT_HTML ? report_note_step(network, name) : STATUS_OK;
}

// Passes read the elements of constants, so none runs on text IR that comes with packed ones.
static bool is_final(const Module *module) {
  for (int i = 0; i < module->constants.count; i++)
    if (module->constants.items[i]->constant->packing)
      return true;
  return false;
}

static Status optimize(aclc_network *network) {
  const aclc_options *options = network->options;
  TRY(finish_step(network, STAGE_IMPORT));
  if (options->verify && !network->is_trial)
    TRY(codegen_write_memory(network->module, network->arena, &network->source));
  if (is_final(network->module))
    return STATUS_OK;
  PassOptions pass_options = options->pass;
  TRY(resolve_float_layers(network->module, &pass_options));
  network->float_layers = pass_options.float_layers;
  pass_options.calibration = network->samples.count ? &network->samples.calibration : NULL;
  const char *const *names = options->has_passes ? options->passes.items : default_pipeline;
  for (int i = 0; options->has_passes ? i < options->passes.count : names[i] != NULL; i++) {
    if (names_contain(&options->disabled_passes, names[i]))
      continue;
    TRY(pass_run(pass_find(names[i]), network->module, &pass_options));
    TRY(finish_step(network, names[i]));
  }
  return STATUS_OK;
}

static Status pack(aclc_network *network) {
  PassOptions options = network->options->pass;
  options.float_layers = network->float_layers;
  TRY(codegen_choose_packings(network->module, &options, &network->notices));
  TRY(status_wrap(module_verify(network->module), "internal error after packing"));
  return finish_step(network, STAGE_PACK);
}

Status network_advance(aclc_network *network, Stage stage) {
  static Status (*const steps[])(aclc_network *) = {network_adjust_ports, optimize, pack};
  if (network->failure)
    return status_error("%s", status_message(network->failure));
  if (network->stage == STAGE_FAILED)
    return status_error("an earlier call on this network failed");
  while (network->stage < stage) {
    Stage from = network->stage;
    network->stage = STAGE_FAILED; // stays, also if memory runs out
    TRY(steps[from](network));
    network->stage = from + 1;
  }
  return STATUS_OK;
}
