#include "interp/interpreter.h"

#include <math.h>

// The Mersenne Twister MT19937, of Matsumoto and Nishimura.
enum { TWISTER_WORDS = 624, TWISTER_MIDDLE = 397 };
typedef struct {
  uint32_t words[TWISTER_WORDS];
  int next;
} Twister;

static void twister_seed(Twister *twister, uint32_t seed) {
  twister->next = 0;
  for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
    twister->words[i] = seed;
    seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
  }
}

static uint32_t twister_bits(Twister *twister) {
  uint32_t *words = twister->words;
  int at = twister->next;
  twister->next = (at + 1) % TWISTER_WORDS;
  uint32_t joined = (words[at] & 0x80000000U) | (words[twister->next] & 0x7fffffffU);
  uint32_t bits = words[(at + TWISTER_MIDDLE) % TWISTER_WORDS] ^ joined >> 1;
  bits = words[at] = bits ^ (joined & 1 ? 0x9908b0dfU : 0);
  bits ^= bits >> 11;
  bits ^= bits << 7 & 0x9d2c5680U;
  bits ^= bits << 15 & 0xefc60000U;
  return bits ^ bits >> 18;
}

typedef struct {
  uint64_t state;
  Twister *twister; // used instead, if set
} Generator;

static double draw_unit(Generator *generator) {
  if (!generator->twister)
    return random_unit(&generator->state);
  double high = twister_bits(generator->twister) >> 5;
  return high * 0x1p-27 + (twister_bits(generator->twister) >> 6) * 0x1p-53;
}

// The Box-Muller transform.
static double draw_normal(Generator *generator) {
  double radius = sqrt(-2 * log(1 - draw_unit(generator)));
  return radius * cos(2 * M_PI * draw_unit(generator));
}

Status evaluate_random(Evaluation *evaluation) {
  const RandomAttributes *random = evaluation->node->attributes;
  Tensor *result = evaluation->results[0];
  uint64_t *session = &evaluation->interpreter->random_state;
  Twister twister;
  if (random->twister)
    twister_seed(&twister, (uint32_t)((uint64_t)random->seed + *session));
  Generator generator = {random_start(random, session), random->twister ? &twister : NULL};
  for (int64_t i = 0, count = tensor_count(result); i < count; i++)
    do
      tensor_set(result, i, random->normal ? draw_normal(&generator) : draw_unit(&generator));
    while (!random->normal && tensor_get(result, i) >= 1); // rounded up to the open end
  return STATUS_OK;
}
