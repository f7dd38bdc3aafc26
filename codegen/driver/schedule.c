#include "codegen/driver/schedule.h"

#include "codegen/driver/loading.h"
#include "ir/text.h"

static Status set_zeros(Arena *arena, Schedule *schedule, int index) {
  const aclc_port *port = aclc_model_input(schedule->model, index);
  Type type = type_make((DType)port->dtype, (int)max_int(port->rank, 0), port->shape);
  aclc_tensor tensor = {port->dtype, type.rank};
  for (int axis = 0; axis < type.rank; axis++) {
    if (type.dims[axis] < 0)
      type.dims[axis] = axis ? SCHEDULE_OPEN_SIZE : 1;
    tensor.shape[axis] = type.dims[axis];
  }
  TRY(type_check(&type));
  tensor.data = tensor_zeros(arena, &type)->data;
  ARRAY_PUSH(arena, &schedule->inputs,
             (Assignment){port->name, arena_string(arena, type_text(&type).text)});
  return aclc_session_set_input(schedule->session, index, &tensor);
}

Status schedule_create(Arena *arena, const Module *module, Schedule *schedule) {
  *schedule = (Schedule){0};
  TRY(load_module_in(arena, module, &schedule->model));
  TRY(session_create_in(arena, schedule->model, NULL, &schedule->session));
  for (int i = 0; i < aclc_model_input_count(schedule->model); i++)
    if (!aclc_model_input(schedule->model, i)->optional)
      TRY(set_zeros(arena, schedule, i));
  if (module->target != TARGET_INTERP) // the interpreter binds nothing
    TRY(status_wrap(
        aclc_session_prepare(schedule->session),
        "a schedule needs inputs that the model accepts (pin them with --shape and --const)"));
  return aclc_session_steps(schedule->session, &schedule->steps, &schedule->step_count);
}

static void print_schedule(FILE *stream, const Schedule *schedule) {
  fprintf(stream, "# %d steps on %s, in %zu bytes of working memory\n", schedule->step_count,
          aclc_session_backend(schedule->session), aclc_session_memory(schedule->session));
  for (int i = 0; i < schedule->inputs.count; i++) {
    fputs("# input ", stream);
    text_print_quoted(stream, schedule->inputs.items[i].name);
    fprintf(stream, " %s\n", schedule->inputs.items[i].value);
  }
  for (int i = 0; i < schedule->step_count; i++) {
    const aclc_step *step = &schedule->steps[i];
    fprintf(stream, "%4d  %-14s %-12s %s  ", i, step->op, step->kernel, step->detail);
    text_print_quoted(stream, step->name);
    fputc('\n', stream);
  }
}

Status schedule_print(FILE *stream, const Module *module) {
  Arena *arena = arena_create(module->arena);
  Schedule schedule;
  Status status = schedule_create(arena, module, &schedule);
  if (!status)
    print_schedule(stream, &schedule);
  arena_destroy(arena);
  return status;
}
