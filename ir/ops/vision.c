#include "ir/checks.h"

static const char *const roi_mode_names[] = {"average", "max", "max_cells", NULL};
static const char *const border_names[] = {"zeros", "edge", "reflect", NULL};

const Schema roi_pool_schema =
    SCHEMA(RoiPoolAttributes, FIELD_OF(RoiPoolAttributes, mode, ENUM, roi_mode_names),
           FIELD(RoiPoolAttributes, height, INT), FIELD(RoiPoolAttributes, width, INT),
           FIELD(RoiPoolAttributes, samples, INT), FIELD(RoiPoolAttributes, scale, FLOAT),
           FIELD(RoiPoolAttributes, half_pixel, BOOL));
const Schema grid_sample_schema = SCHEMA(
    GridSampleAttributes, FIELD_OF(GridSampleAttributes, mode, ENUM, resize_mode_names),
    FIELD_OF(GridSampleAttributes, border, ENUM, border_names),
    FIELD(GridSampleAttributes, align_corners, BOOL), FIELD(GridSampleAttributes, in_cells, BOOL));

static Status expect_floats(const Type *type, Type expected, const char *role) {
  expected.dtype = type->dtype;
  TRY(expect_type(type, &expected, role));
  return expect_float(type, role);
}

static Status expect_one_number(const Type *type, const char *role) {
  if (type && (!type_is_tensor(type) || dim_conflict(type_count(type), 1)))
    return status_error("%s must be one number, not %s", role, type_text(type).text);
  return type ? expect_number(type, role) : STATUS_OK;
}

Status infer_non_max_suppression(Inference *inference) {
  const Fact *operands = inference->operands;
  const Type *boxes = operands[SUPPRESSION_BOXES].type;
  TRY(expect_floats(boxes, TYPE_OF(DTYPE_NONE, DIM_UNKNOWN, DIM_UNKNOWN, 4), "the boxes"));
  TRY(expect_floats(operands[SUPPRESSION_SCORES].type,
                    TYPE_OF(DTYPE_NONE, type_dim(boxes, 0), DIM_UNKNOWN, type_dim(boxes, 1)),
                    "the scores"));
  TRY(expect_one_number(operands[SUPPRESSION_MOST].type, "the number of boxes"));
  TRY(expect_one_number(operands[SUPPRESSION_OVERLAP].type, "the overlap threshold"));
  TRY(expect_one_number(operands[SUPPRESSION_THRESHOLD].type, "the score threshold"));
  inference->results[0] = TYPE_OF(DTYPE_I64, DIM_UNKNOWN, 3);
  return STATUS_OK;
}

Status infer_roi_pool(Inference *inference) {
  const RoiPoolAttributes *pool = inference->node->attributes;
  const Type *x = inference->operands[0].type;
  const Type *boxes = inference->operands[1].type;
  const Type *images = inference->operands[2].type;
  TRY(expect_floats(x, type_make(DTYPE_NONE, 4, NULL), "the input"));
  TRY(expect_floats(boxes, TYPE_OF(DTYPE_NONE, DIM_UNKNOWN, 4), "the boxes"));
  Type one_for_each_box =
      TYPE_OF(dtype_is_integer(images->dtype) ? images->dtype : DTYPE_I64, type_dim(boxes, 0));
  TRY(expect_type(images, &one_for_each_box, "the batch indices"));
  if (pool->height < 1 || pool->width < 1 || pool->samples < 0)
    return status_error("the output size must be positive, and the samples not negative");
  inference->results[0] =
      TYPE_OF(x->dtype, type_dim(boxes, 0), pool->height, pool->width, type_dim(x, 3));
  return STATUS_OK;
}

Status infer_grid_sample(Inference *inference) {
  const Type *x = inference->operands[0].type;
  const Type *grid = inference->operands[1].type;
  int rank = x->rank == RANK_UNKNOWN ? grid->rank : x->rank;
  TRY(expect_number(x, "the input"));
  Type expected = type_make(x->dtype, rank, NULL);
  inference->results[0] = expected;
  if (rank == RANK_UNKNOWN)
    return expect_float(grid, "the grid");
  if (rank < 3)
    return status_error("needs an image, not %s", type_text(x).text);
  expected.dims[0] = type_dim(x, 0);
  expected.dims[rank - 1] = rank - 2;
  TRY(expect_floats(grid, expected, "the grid"));
  for (int axis = 0; axis < rank; axis++)
    inference->results[0].dims[axis] = type_dim(axis == rank - 1 ? x : grid, axis);
  return STATUS_OK;
}

Status infer_decode_image(Inference *inference) {
  inference->results[0] = TYPE_OF(DTYPE_U8, DIM_UNKNOWN, DIM_UNKNOWN, 3);
  Type bytes = TYPE_OF(DTYPE_U8, DIM_UNKNOWN);
  return expect_type(inference->operands[0].type, &bytes, "the file");
}
