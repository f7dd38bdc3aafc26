// One step of a recurrent layer, or one phase of it. LANES work-items multiply the PARTS rows of
// the matrix that belong to one cell by the vectors of up to SEQUENCES sequences.
#define ADDERS (LANES < 8 ? LANES : 8) // that share each sum over the lanes

// WEIGHTS_AT is one of these two. Narrow rows are read in quads; their grids are as in
// product_parts.cl, and each part has whole panels of rows.
#define FLOAT_WEIGHTS(row, step) LOAD(matrix + (row) * DEPTH + (step))
#define NARROW_WEIGHTS(row, step)                                                                  \
  ((ROW_QUAD(((row) * DEPTH + (step)) / 4) - ROW_GRID(row, step, 1)) * ROW_GRID(row, step, 0))
#define ROW_GRID(row, step, part)                                                                  \
  grids[(((row) / PANEL * BLOCKS + (BLOCKS > 1 ? DIVIDE(step, BLOCK_DEPTH) : 0)) * 2 + (part)) *    \
            PANEL + (row) % PANEL]
#define ROW_QUAD_i8(at) convert_float4(((global const char4 *)matrix)[at])
#define ROW_QUAD_i4(at)                                                                            \
  convert_float4(as_int4(convert_uint4(((global const uchar2 *)matrix)[at].xxyy)                   \
                         << (uint4)(28, 24, 28, 24)) >> 28)
#define ROW_QUAD_f16(at) vloada_half4(at, (global const half *)matrix)
#define ROW_QUAD_bf16(at) as_float4(convert_uint4(((global const ushort4 *)matrix)[at]) << 16)

KERNEL {
  POINTERS
  local float shared[SEQUENCES * PARTS * GROUP];
  const int id = get_local_id(0), lane = id % LANES;
  // Odd rounds go backwards, and so start with the weights that are still in the cache.
  int direction = ROUND % 2 ? get_num_groups(0) - 1 - get_group_id(0) : get_group_id(0);
  int first_sequence, cell;
  TAKE(first_sequence, direction, SEQUENCE_GROUPS);
  TAKE(cell, direction, CELL_GROUPS);
  first_sequence *= SEQUENCES;
  cell = cell * (GROUP / LANES) + id / LANES;

  FLOATS sums[SEQUENCES * PARTS];
  UNROLLED for (int i = 0; i < SEQUENCES * PARTS; i++) {
    sums[i] = 0;
  }
  const int own_row = (direction * MATRIX_PARTS + FIRST_PART) * PART_ROWS + min(cell, UNITS - 1);
#if IS_NVIDIA
#pragma unroll 4
#endif
  for (int step = lane * WIDTH; step < DEPTH; step += LANES * WIDTH) {
    UNROLLED for (int i = 0; i < SEQUENCES; i++) {
      const int row = direction * BATCH_SIZE + min(first_sequence + i, BATCH_SIZE - 1);
      const FLOATS x = LOAD(READS_BETWEEN ? between + row * CELLS + step : &STATE(ROUND, row, step));
      UNROLLED for (int part = 0; part < PARTS; part++) {
        sums[i * PARTS + part] += WEIGHTS_AT(own_row + part * PART_ROWS, step) * x;
      }
    }
  }

  UNROLLED for (int i = 0; i < SEQUENCES * PARTS; i++) {
#if WIDTH == 4
    shared[i * GROUP + id] = SUM_OF_QUAD(sums[i]);
#else
    shared[i * GROUP + id] = sums[i];
#endif
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int item = lane; item < SEQUENCES * PARTS * ADDERS; item += LANES) {
    local float *const terms = shared + item / ADDERS * GROUP + id - lane + item % ADDERS;
    float sum = 0;
    UNROLLED for (int i = 0; i < LANES; i += ADDERS) {
      sum += terms[i];
    }
    terms[0] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane >= SEQUENCES || first_sequence + lane >= BATCH_SIZE || cell >= UNITS)
    return;

  float z[PARTS] = {0};
  UNROLLED for (int i = 0; i < PARTS * ADDERS; i++) {
    z[i / ADDERS] += shared[(lane * PARTS + i / ADDERS) * GROUP + id - lane + i % ADDERS];
  }
  FIND_SEQUENCE(first_sequence + lane)
  const int own = state_row * CELLS + cell;

#if defined(PHASE_RNN)
  SHOW(cell, CANDIDATE(GATE_INPUT(0, cell) + z[0]));

#elif defined(PHASE_LSTM)
  const float state = cell_state[own];
  UNROLLED for (int gate = 0; gate < GATES; gate++) {
    z[gate] += GATE_INPUT(gate, cell) + (gate < GATES - 1 ? PEEP(gate, cell, state) : 0.0f);
  }
  const float next = NEXT_CELL(z, state);
  cell_state[own] = is_active ? next : state;
  SHOW_CELL(cell, GATE(z[GATES - 1] + PEEP(GATES - 1, cell, next)) * OUTPUT_CURVE(next));

#elif defined(PHASE_SUMS)
  UNROLLED for (int gate = 0; gate < GATES; gate++) {
    kept[(state_row * GATES + gate) * CELLS + cell] = z[gate] + GATE_INPUT(gate, cell);
  }

#elif defined(PHASE_PROJECTION)
  const float offset = has_projection_bias ? projection_bias[direction * OUTPUTS + cell] : 0;
  SHOW(cell, limited(z[0] + offset, PROJECTION_CLIP));

#elif defined(PHASE_GRU_GATES)
  kept[own] = GATE(GATE_INPUT(0, cell) + z[0]);
  between[own] = GATE(GATE_INPUT(1, cell) + z[1]) * STATE(ROUND, state_row, cell);

#else
  float recurrence =
      z[PARTS - 1] + (has_candidate_bias ? candidate_bias[direction * CELLS + cell] : 0);
#if defined(PHASE_GRU_CANDIDATE)
  const float update = kept[own];
#else
  const float update = GATE(GATE_INPUT(0, cell) + z[0]);
  recurrence *= GATE(GATE_INPUT(1, cell) + z[1]);
#endif
  SHOW(cell, (1 - update) * CANDIDATE(GATE_INPUT(2, cell) + recurrence) +
                 update * STATE(ROUND, state_row, cell));
#endif
}
