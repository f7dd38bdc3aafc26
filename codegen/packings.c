#include "codegen/packings.h"

#include "codegen/expand.h"
#include "runtime/steps/matrix/weights.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define MOST_GARBAGE ((size_t)8 << 20)
// A product waits for memory if it has at most this many rows, and at least this many weights.
#define FEW_ROWS 32
#define MANY_WEIGHTS 65536
#define FEW_WEIGHTS 2048
#define FEW_FUSED_WEIGHTS 8192
#define LONGEST_NOTICE 1024
// The largest bf16. A larger weight might round to infinity, in any narrow type.
#define LARGEST_NARROW_WEIGHT 0x1.FEp127F

// What has been made from one value.
typedef struct {
  Quantized source;
  bool is_scanned, is_finite, is_huge;
  Values packed;
} Derived;

static Derived *derived_from(Packer *packer, const Value *value) {
  void **slot = map_slot(&packer->packed, &value->id, sizeof value->id);
  if (!*slot)
    *slot = ARENA_NEW(packer->packed.arena, Derived);
  return *slot;
}

static const Derived *scan(Packer *packer, const Value *constant) {
  Derived *derived = derived_from(packer, constant);
  if (!derived->is_scanned) {
    const float *weights = constant->constant->data;
    int finite = 1;
    int huge = 0;
    for (int64_t i = 0, count = tensor_count(constant->constant); i < count; i++) {
      finite &= fabsf(weights[i]) <= FLT_MAX;
      huge |= fabsf(weights[i]) > LARGEST_NARROW_WEIGHT;
    }
    derived->is_huge = huge;
    derived->is_scanned = true;
    derived->is_finite = finite;
  }
  return derived;
}

static void note_misfit(Packer *packer, const Node *node, const char *cause) {
  if (!packer->notices || packer->options->precision <= PRECISION_FP32 ||
      pass_keeps_float(packer->options, node))
    return;
  Arena *arena = packer->module->arena;
  Status notice = node_error(node, status_error("stays in fp32, since a weight is %s", cause));
  char line[LONGEST_NOTICE];
  snprintf(line, sizeof line, "%s", status_message(notice));
  status_free(notice);
  ARRAY_PUSH(arena, packer->notices, arena_string(arena, line));
}

const Tensor *packer_weights(Packer *packer, Node *node, int operand) {
  if (!node->operands[operand] || node->operands[operand]->type.dtype != DTYPE_F32)
    return NULL;
  Quantized source;
  const Value *expanded = expand_quantized(node->operands[operand], &source);
  if (expanded)
    derived_from(packer, expanded)->source = source;
  const Tensor *tensor = node->operands[operand]->constant;
  if (!tensor || tensor->packing || !tensor_count(tensor))
    return NULL;
  if (scan(packer, node->operands[operand])->is_finite)
    return tensor;
  note_misfit(packer, node, "infinite or NaN");
  return NULL;
}

static Value *pending_constant(Module *module, const Value *plain, const Packing *packing) {
  Tensor *pending = tensor_wrap(module->arena, &plain->constant->type, NULL);
  pending->data = NULL;
  pending->base = tensor_keep(module->arena, plain->constant);
  pending->packing = attributes_copy(module->arena, &packing_schema, packing);
  Value *value = module_constant(module, pending);
  value->name = plain->name;
  return value;
}

void packer_pack(Packer *packer, Node *node, int operand, const Packing *packing) {
  Packing measured = *packing;
  measured.norms = packer->options->math != MATH_STRICT && packing->tiles.count == 0 &&
                   packing->groups == 1 && (node->op == OP_MATMUL || node->op == OP_CONV);
  Values *packed = &derived_from(packer, node->operands[operand])->packed;
  int index = 0;
  while (index < packed->count && !packing_equals(packed->items[index]->constant->packing, packing))
    index++;
  if (index == packed->count)
    ARRAY_PUSH(packer->packed.arena, packed,
               pending_constant(packer->module, node->operands[operand], &measured));
  node_set_operand(node, operand, packed->items[index]);
}

// Packs at once, so that the wide form need not stay in memory. NULL if `exactly` cannot be met.
static Value *narrow_constant(Module *module, const Value *plain, const Packing *packing,
                              bool exactly) {
  size_t size = 0;
  status_free(packing_size(packing, &plain->type, &size));
  void *data = arena_block(module->arena, size);
  if (!packing_pack(packing, &plain->type, plain->constant->data, data, module->arena) && exactly) {
    arena_free_block(module->arena, data);
    return NULL;
  }
  Tensor *tensor = tensor_wrap(module->arena, &plain->type, data);
  tensor->packing = attributes_copy(module->arena, &packing_schema, packing);
  Value *value = module_constant(module, tensor);
  value->name = plain->name;
  return value;
}

static Value *narrow_form(Packer *packer, const Value *plain, Packing packing, bool exactly) {
  Values *packed = &derived_from(packer, plain)->packed;
  for (int i = 0; i < packed->count; i++)
    if (packing_equals(packed->items[i]->constant->packing, &packing))
      return packed->items[i];
  Value *value = narrow_constant(packer->module, plain, &packing, exactly);
  if (value)
    ARRAY_PUSH(packer->packed.arena, packed, value);
  return value;
}

static bool may_wait_for_memory(const Node *node, const Type *weights) {
  const Type *result = &node->results[0]->type;
  double rows = 1;
  for (int axis = 0; axis + 1 < result->rank; axis++)
    rows *= dim_is_known(result->dims[axis]) ? (double)result->dims[axis] : 1;
  return node->op == OP_MATMUL && rows <= FEW_ROWS && type_count(weights) >= MANY_WEIGHTS;
}

// The 16-bit type whose significand holds every weight, as after widen-floats, or DTYPE_NONE.
static DType half_that_holds(const Tensor *weights) {
  const uint32_t beyond_f16 = 0x1fff;
  const uint32_t beyond_bf16 = 0xffff;
  uint32_t used = 0;
  for (int64_t i = 0, count = tensor_count(weights); i < count && !(used & beyond_f16); i++) {
    uint32_t bits;
    memcpy(&bits, (const float *)weights->data + i, sizeof bits);
    used |= bits;
  }
  return used & beyond_f16 ? DTYPE_NONE : used & beyond_bf16 ? DTYPE_F16 : DTYPE_BF16;
}

static bool has_half_arithmetic(const Packer *packer, const Node *node) {
  return packer->module->target == TARGET_CPU && (node->op == OP_MATMUL || node->op == OP_CONV);
}

// Such a convolution has little to save, and its fastest kernels take f32 alone.
static bool is_slight(const Packer *packer, const Node *node, const Type *weights) {
  if (packer->module->target != TARGET_CPU || node->op != OP_CONV)
    return false;
  const Node *owner = node->graph->owner;
  return type_count(weights) <= (owner && owner->op == OP_FUSION ? FEW_FUSED_WEIGHTS : FEW_WEIGHTS);
}

bool packer_pack_narrow(Packer *packer, Node *node, int operand, const Packing *packing) {
  static const DType asked[] = {[PRECISION_FP16] = DTYPE_F16,
                                [PRECISION_BF16] = DTYPE_BF16,
                                [PRECISION_W8] = DTYPE_I8,
                                [PRECISION_INT8] = DTYPE_I8};
  Precision precision = packer->options->precision;
  if (precision == PRECISION_FP32 || pass_keeps_float(packer->options, node))
    return false;
  const Value *plain = node->operands[operand];
  if (scan(packer, plain)->is_huge) {
    note_misfit(packer, node, "too large for a narrower type");
    return false;
  }
  Quantized source = derived_from(packer, plain)->source;
  Packing stored = *packing;
  Value *narrow = NULL;
  if (source.bits && source.bits <= 8) {
    stored.storage = source.bits <= 4 ? DTYPE_I4 : DTYPE_I8;
    stored.block_depth = source.block_size < type_count(&plain->type) ? source.block_size : 0;
    narrow = narrow_form(packer, plain, stored, true);
  }
  stored.storage = is_slight(packer, node, &plain->type) ? DTYPE_NONE : asked[precision];
  stored.block_depth = 0;
  if (dtype_is_float(stored.storage) && has_half_arithmetic(packer, node))
    packing_allow_half_arithmetic(&stored, stored.storage);
  if (!narrow && stored.storage)
    narrow = narrow_form(packer, plain, stored, false);
  if (!narrow && may_wait_for_memory(node, &plain->type)) {
    stored.storage = half_that_holds(plain->constant);
    narrow = stored.storage ? narrow_form(packer, plain, stored, true) : NULL;
  }
  if (!narrow)
    return false;
  node_set_operand(node, operand, narrow);
  packer->garbage += plain->uses ? 0 : type_bytes(&plain->type);
  return true;
}

static void choose_in_graph(Packer *packer, Graph *graph) {
#define CHOOSER_ENTRY(function) function,
  static bool (*const choosers[])(Packer *, Node *) = {PACKING_CHOOSERS(CHOOSER_ENTRY)};
  FOR_EACH_NODE(node, graph) {
    for (int i = 0; i < node->region_count; i++)
      choose_in_graph(packer, node->regions[i]);
    for (int i = 0; i < COUNT_OF(choosers); i++)
      if (choosers[i](packer, node))
        break;
    if (packer->garbage > MOST_GARBAGE) {
      module_release_unused(packer->module);
      packer->garbage = 0;
    }
  }
}

Status codegen_choose_packings(Module *module, const PassOptions *options, Names *notices) {
  if (module->target == TARGET_INTERP)
    return STATUS_OK;
  Packer packer = {module, options, {arena_create(module->arena)}, .notices = notices};
  choose_in_graph(&packer, module->graph);
  arena_destroy(packer.packed.arena);
  module_release_unused(module);
  return STATUS_OK;
}

void codegen_pack(const Tensor *pending, void *packed, Arena *scratch) {
  packing_pack(pending->packing, &pending->type, pending->base->data, packed, scratch);
}
