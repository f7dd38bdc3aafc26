// Recognises scaled dot-product attention:
//
//   %scores = matmul(%q, %transposed_k)
//   %weights = softmax(%scores / 8 + %mask) {axis=-1}   ->  attention(%q, %k, %v, %mask) {scale}
//   matmul(%weights, %v)
//
// The scale may stand on the query, the key or the scores, and each head may have its own. Masks
// are added, or selected where the filler swallows any score; they may be applied with the leading
// axes reshaped. Weights may pass through select(isnan, 0, weights). Nothing else may read the
// scores or the weights.
#include "passes/common/formula.h"
#include "passes/common/query.h"
#include "passes/common/rewrite.h"
#include "passes/passes.h"

#define MOST_STAGES 8
// Adding a score to anything this low changes nothing.
#define SWALLOWING_FILLER (-1e30)

// One operation between the product and the softmax.
typedef struct Stage {
  enum { STAGE_SCALE, STAGE_HEAD_SCALE, STAGE_ADD, STAGE_SELECT, STAGE_RESHAPE } kind;
  const Node *node;
  int side; // the operand that holds the scores
  double scale;
} Stage;

typedef struct Scores {
  const Node *product;
  Stage stages[MOST_STAGES]; // the last one first
  int count;
} Scores;

static bool is_plain_product(const Node *node) {
  if (!node || node->op != OP_MATMUL)
    return false;
  const MatmulAttributes *attributes = node->attributes;
  return !node->operands[LINEAR_BIAS] && !node->operands[LINEAR_RESIDUAL] &&
         !attributes->transpose_input && attributes->activation.function == FUNCTION_IDENTITY &&
         node->operands[LINEAR_INPUT]->type.rank >= 2 &&
         node->operands[LINEAR_WEIGHTS]->type.rank >= 2;
}

static int count_readers(const Value *value, int most) {
  int count = 0;
  for (const Use *use = value->uses; use && count <= most; use = use->next)
    count++;
  return count;
}

// The weights under select(weights == weights, weights, 0) or its negation, or NULL.
static Value *guarded_weights(const Value *value) {
  const Node *select = value_producer(value, OP_SELECT);
  if (!select)
    return NULL;
  const Node *negation = value_producer(select->operands[0], OP_NOT);
  const Node *test =
      value_producer(negation ? negation->operands[0] : select->operands[0], OP_EQUAL);
  Value *weights = select->operands[negation ? 2 : 1];
  double filler;
  bool guards = test && test->operands[0] == weights && test->operands[1] == weights &&
                value_scalar(select->operands[negation ? 1 : 2], &filler) && filler == 0 &&
                value->type.rank == weights->type.rank && count_readers(weights, 3) == 3;
  return guards ? weights : NULL;
}

// True if the operand cannot make the scores larger than they are, short of a mismatch between two
// open dimensions.
static bool stays_within(const Value *operand, const Value *scores) {
  if (operand->type.rank == RANK_UNKNOWN || operand->type.rank > scores->type.rank)
    return false;
  for (int axis = -operand->type.rank; axis < 0; axis++)
    if (type_dim(&scores->type, axis) == 1 && type_dim(&operand->type, axis) != 1)
      return false;
  return true;
}

static bool keeps_matrices(const Type *from, const Type *to) {
  return type_is_static(from) && type_is_static(to) && from->rank >= 2 && to->rank >= 2 &&
         type_dim(from, -1) == type_dim(to, -1) && type_dim(from, -2) == type_dim(to, -2);
}

// False if the scores cannot be on that side of the node.
static bool read_stage(const Node *node, int side, Stage *stage) {
  Value *inner = node->operands[side];
  Affine affine = {node->results[0], 1, 0};
  *stage = (Stage){STAGE_SCALE, node, side};
  if (!inner)
    return false;
  if (affine_peel(&affine) && affine.shift == 0) {
    stage->scale = affine.scale;
    return affine.value == inner && affine.scale > 0;
  }
  if (node->op == OP_MUL) {
    stage->kind = STAGE_HEAD_SCALE;
    const Value *factor = node->operands[1 - side];
    return is_plain_product(inner->node) && type_dim(&factor->type, -1) == 1 &&
           broadcasts_into(&factor->type, &inner->type) && factor->type.rank > 2;
  }
  if (node->op == OP_ADD) {
    stage->kind = STAGE_ADD;
    return stays_within(node->operands[1 - side], inner);
  }
  if (node->op == OP_SELECT && side > 0) {
    stage->kind = STAGE_SELECT;
    double filler;
    return value_scalar(node->operands[3 - side], &filler) && filler <= SWALLOWING_FILLER &&
           stays_within(node->operands[0], inner) && stays_within(node->operands[3 - side], inner);
  }
  stage->kind = STAGE_RESHAPE;
  return op_has(node->op, TRAIT_RESHAPES) && side == 0 &&
         keeps_matrices(&inner->type, &node->results[0]->type);
}

static bool read_scores(const Value *value, int depth, Scores *scores) {
  const Node *node = value->node;
  if (!private_producer(value))
    return false;
  if (is_plain_product(node)) {
    scores->product = node;
    scores->count = depth;
    return true;
  }
  if (depth == MOST_STAGES || !op_has(node->op, TRAIT_ELEMENTWISE | TRAIT_RESHAPES))
    return false;
  for (int side = 0; side < node->operand_count; side++)
    if (read_stage(node, side, &scores->stages[depth]) &&
        read_scores(node->operands[side], depth + 1, scores))
      return true;
  return false;
}

static Value *build_sum(Builder *builder, Value *sum, Value *term) {
  return sum ? build_binary(builder, OP_ADD, sum, term) : term;
}

// A mask for scores of the static shape `from`, for the same scores in the shape `to`.
static Value *build_reshaped_mask(Builder *builder, Value *mask, const Type *from, const Type *to) {
  Type spread = *from;
  Type shape = *to;
  for (int back = 1; back <= 2; back++)
    if (type_dim(&mask->type, -back) == 1)
      spread.dims[spread.rank - back] = shape.dims[shape.rank - back] = 1;
  Value *whole = BUILD(builder, OP_BROADCAST, NULL, mask,
                       build_ints(builder, (Ints){spread.dims, spread.rank}));
  return build_reshape(builder, whole, (Ints){shape.dims, shape.rank});
}

// The sum of all masks, for scores in the shape that the product gives them. Each is scaled by the
// stages after it.
static Value *build_mask(Builder *builder, const Scores *scores, double *scale) {
  Value *mask = NULL;
  for (int i = 0; i < scores->count; i++) {
    const Stage *stage = &scores->stages[i];
    Value *const *operands = stage->node->operands;
    Value *term = stage->kind == STAGE_ADD ? operands[1 - stage->side] : NULL;
    if (stage->kind == STAGE_SCALE) {
      *scale *= stage->scale;
    } else if (stage->kind == STAGE_RESHAPE && mask) {
      mask = build_reshaped_mask(builder, mask, &stage->node->results[0]->type, &operands[0]->type);
    } else if (stage->kind == STAGE_SELECT) {
      Value *choice[] = {operands[0], operands[1], operands[2]};
      choice[stage->side] = build_scalar(builder, operands[1]->type.dtype, 0);
      term = build_value(builder, OP_SELECT, NULL, choice, 3);
    }
    if (term)
      mask = build_sum(builder, mask,
                       *scale == 1 ? term : build_with_scalar(builder, OP_MUL, term, *scale));
  }
  return mask;
}

// A select hides whatever was added before it, which the sum of the two would not.
static bool selects_after_masking(const Scores *scores) {
  bool selected = false;
  for (int i = 0; i < scores->count; i++) {
    if (selected && (scores->stages[i].kind == STAGE_ADD || scores->stages[i].kind == STAGE_SELECT))
      return true;
    selected |= scores->stages[i].kind == STAGE_SELECT;
  }
  return false;
}

static Value *without_scale(Value *value, double *scale) {
  Affine affine = affine_of(value);
  if (affine.shift != 0)
    return value;
  *scale *= affine.scale;
  return affine.value;
}

static Value *build_swapped(Builder *builder, Value *x) {
  return build_move_axis(builder, x, x->type.rank - 1, x->type.rank - 2);
}

static bool transposes_weights(const Node *product) {
  return ((const MatmulAttributes *)product->attributes)->transpose_weights;
}

// The scale of a key may stand on either side of its transpose.
static Value *build_key(Builder *builder, const Node *product, double *scale) {
  Value *key = without_scale(product->operands[LINEAR_WEIGHTS], scale);
  const Node *transpose = value_producer(key, OP_TRANSPOSE);
  Value *inner = transpose ? without_scale(transpose->operands[0], scale) : NULL;
  if (transpose && inner != transpose->operands[0])
    key = BUILD(builder, OP_TRANSPOSE, transpose->attributes, inner);
  return transposes_weights(product) ? key : build_swapped(builder, key);
}

static bool rule(Builder *builder, Node *node, void *context) {
  (void)context;
  if (!is_plain_product(node) || !value_only_user(node->operands[LINEAR_INPUT]))
    return false;
  Value *guarded = guarded_weights(node->operands[LINEAR_INPUT]);
  const Value *weights = guarded ? guarded : node->operands[LINEAR_INPUT];
  const Node *softmax = value_producer(weights, OP_SOFTMAX);
  if (!softmax)
    return false;
  const SoftmaxAttributes *along = softmax->attributes;
  Scores scores;
  if (along->log || along->axis != weights->type.rank - 1 ||
      !read_scores(softmax->operands[0], 0, &scores) || selects_after_masking(&scores))
    return false;
  for (int i = 0; i < scores.count; i++)
    if (scores.stages[i].kind == STAGE_RESHAPE &&
        !type_same_shape(&weights->type, &scores.product->results[0]->type))
      return false;

  AttentionAttributes attributes = {.scale = 1, .zero_masked_rows = guarded != NULL};
  Value *mask = build_mask(builder, &scores, &attributes.scale);
  Value *query = without_scale(scores.product->operands[LINEAR_INPUT], &attributes.scale);
  const Stage *first = scores.count ? &scores.stages[scores.count - 1] : NULL;
  if (first && first->kind == STAGE_HEAD_SCALE)
    query = build_binary(builder, OP_MUL, query, first->node->operands[1 - first->side]);
  Value *key = build_key(builder, scores.product, &attributes.scale);
  Value *value = node->operands[LINEAR_WEIGHTS];
  if (transposes_weights(node))
    value = build_swapped(builder, value);
  return replace_result(node, BUILD(builder, OP_ATTENTION, &attributes, query, key, value, mask));
}

Status fuse_attention(Module *module, const PassOptions *options) {
  (void)options;
  return rewrite_module(module, rule, NULL);
}
