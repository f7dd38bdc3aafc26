// What the kernels of recurrent layers share. ROUND counts the steps. `states` holds the hidden
// state twice: a step reads one and writes the other. Gates are as ir/ops/recurrent.h orders them.

// Declares where a sequence stands in this round.
#define FIND_SEQUENCE(sequence)                                                                    \
  const int time = direction == 1 || IS_REVERSE ? STEPS - 1 - ROUND : ROUND;                       \
  const int state_row = direction * BATCH_SIZE + (sequence);                                       \
  const int row =                                                                                  \
      (BATCH_MAJOR ? (sequence) * STEPS + time : time * BATCH_SIZE + (sequence)) * DIRECTIONS +    \
      direction;                                                                                   \
  const bool is_active = IS_ACTIVE(time, sequence);

#define STATE(round, row, cell)                                                                    \
  states[((round) % 2 * DIRECTIONS * BATCH_SIZE + (row)) * OUTPUTS + (cell)]
#define GATE_INPUT(gate, cell) gates[(row * GATES + (gate)) * CELLS + (cell)]
#define GATE(x) GATE_CURVE(limited(x, GATE_CLIP))
#define CANDIDATE(x) CANDIDATE_CURVE(limited(x, GATE_CLIP))

// Past its length a sequence shows zeros, and its state holds. Under a mask it shows that state.
#define SHOW(cell, value)                                                                          \
  do {                                                                                             \
    const float next_ = is_active ? (value) : STATE(ROUND, state_row, cell);                       \
    STATE(ROUND + 1, state_row, cell) = next_;                                                     \
    shown[row * OUTPUTS + (cell)] = is_active || !HAS_LENGTHS ? next_ : 0;                         \
    if (ROUND == STEPS - 1)                                                                        \
      last_hidden[state_row * OUTPUTS + (cell)] = next_;                                           \
  } while (0)

#define PEEP(gate, cell, state)                                                                    \
  (has_peepholes && (gate) != GATES - 2                                                            \
       ? peepholes[(direction * (GATES - 1) + min(gate, GATES - 2)) * CELLS + (cell)] * (state)    \
       : 0.0f)

// `z` holds the finished sums of all gates but the output's.
#define NEXT_CELL(z, state)                                                                        \
  limited((FORGET_FROM_INPUT ? 1 - GATE(z[GATES - 3]) : GATE(z[GATES - 3])) * (state) +            \
              (INPUT_FROM_FORGET ? 1 - GATE(z[0]) : GATE(z[0])) * CANDIDATE(z[GATES - 2]),         \
          CELL_CLIP)

// A projection reads the cells' outputs from `between`.
#define SHOW_CELL(cell, value)                                                                     \
  do {                                                                                             \
    if (PROJECTS)                                                                                  \
      between[state_row * CELLS + (cell)] = value;                                                 \
    else                                                                                           \
      SHOW(cell, value);                                                                           \
  } while (0)
