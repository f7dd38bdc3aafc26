// Turns what -i names into the model's inputs. Only the model and settings of a job are used, so
// threads may do this at once, each with its own arena.
#pragma once

#include "tools/aclrun/job.h"

// Reads everything that -i names.
MUST_USE Status inputs_read_all(Arena *arena, const Job *job, Feed *feeds);

// Reads one file of any kind. `name` may be NULL. Errors name the file.
MUST_USE Status inputs_read_file(Arena *arena, const Job *job, const char *name, const char *path,
                                 Feed *feeds);

// Lists the required inputs that have no value.
MUST_USE Status inputs_check_complete(Arena *arena, const Job *job, const Feed *feeds);

// Fills in seeded random inputs, trying sizes for open dimensions until a run succeeds.
MUST_USE Status inputs_run_random(Arena *arena, Job *job, Feed *feeds);

// Fills those that the model does not read, and that `inputs_run_random` therefore left unset.
MUST_USE Status inputs_fill_unread(Arena *arena, const Job *job, Feed *feeds);

// An input's name and type, for messages: input "x", f32[1,?].
const char *input_description(Arena *arena, const aclc_port *port);

// For inputs.c.
MUST_USE Status input_from_image(Arena *arena, const Job *job, int input, Bytes file, Feed *feed);
MUST_USE Status input_from_sound(Arena *arena, const Job *job, int input, Bytes file, Feed *feeds);

// The input that a WAV file without a name goes to; NULL if nothing marks one out.
const char *input_for_sound(const Job *job);
