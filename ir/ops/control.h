// Regions, and the lists and optionals that they carry. A region may use any earlier outer value.
#pragma once

#include "ir/attributes.h"

enum { IF_THEN, IF_ELSE };
enum { LOOP_COUNT, LOOP_CONDITION, LOOP_FIRST_CARRIED };

// The type of a new list or optional: that of its items, of any shape.
typedef struct ContainerAttributes {
  DType dtype;
  bool list;
} ContainerAttributes;

// list_stack(list, empty?) joins the items along a new axis, or along an existing one if `concat`.
// For an empty list the result is `empty`.
typedef struct ListStackAttributes {
  int64_t axis;
  bool concat;
} ListStackAttributes;

// list_unstack(x, sizes?) cuts x along the axis. Without sizes each item is one slice, and loses
// the axis unless `keep_dims`. A scalar is the size of every item but the last.
typedef struct ListUnstackAttributes {
  int64_t axis;
  bool keep_dims;
} ListUnstackAttributes;

// yield(results...) ends every graph.
// if(condition) has two regions without parameters.
// loop(count?, condition?, carried...) has one region, run while both allow:
//   (iteration: i64[], carried...) -> (condition, carried..., scanned...)
//   Its results are the last carried values, then each scanned value stacked along a new axis 0.
// fusion(operands...) runs its one region on its operands. It marks nodes that one kernel can do
//   together. The region uses only its parameters and constants, and holds no dynamic operator.
// list(items...); list_get(list, index); list_set(list, index, item); list_length(list) is i64[];
//   list_insert(list, item, index?) and list_erase(list, index?) default to the end.
//   list_put(list, index, item) is a list_set that first grows the list as far as the index, with
//   zeros of the item's shape.
// optional(value?); optional_has(optional) is bool[]; optional_get(optional).
// unreachable() fails the run. It stands for the results of a branch that cannot fit the shapes.
// clang-format off
#define CONTROL_OPERATORS(X) \
  X(YIELD, yield, yield, 0, VARIADIC, 0, no, TRAIT_DYNAMIC | TRAIT_KEPT) \
  X(IF, if, if, 1, 1, VARIADIC, no, TRAIT_DYNAMIC) \
  X(LOOP, loop, loop, 0, VARIADIC, VARIADIC, no, TRAIT_DYNAMIC) \
  X(FUSION, fusion, fusion, 1, VARIADIC, VARIADIC, no, TRAIT_DYNAMIC) \
  X(UNREACHABLE, unreachable, unreachable, 0, 0, 1, container, TRAIT_DYNAMIC | TRAIT_IMPURE) \
  X(LIST, list, list, 0, VARIADIC, 1, container, TRAIT_DYNAMIC) \
  X(LIST_GET, list_get, list_get, 2, 2, 1, no, TRAIT_DYNAMIC) \
  X(LIST_SET, list_set, list_edit, 3, 3, 1, no, TRAIT_DYNAMIC) \
  X(LIST_PUT, list_put, list_put, 3, 3, 1, no, TRAIT_DYNAMIC) \
  X(LIST_INSERT, list_insert, list_edit, 2, 3, 1, no, TRAIT_DYNAMIC) \
  X(LIST_ERASE, list_erase, list_edit, 1, 2, 1, no, TRAIT_DYNAMIC) \
  X(LIST_LENGTH, list_length, list_length, 1, 1, 1, no, TRAIT_DYNAMIC) \
  X(LIST_STACK, list_stack, list_stack, 1, 2, 1, list_stack, TRAIT_DYNAMIC) \
  X(LIST_UNSTACK, list_unstack, list_unstack, 1, 2, 1, list_unstack, TRAIT_DYNAMIC) \
  X(OPTIONAL, optional, optional, 0, 1, 1, container, TRAIT_DYNAMIC) \
  X(OPTIONAL_HAS, optional_has, optional_has, 1, 1, 1, no, TRAIT_DYNAMIC) \
  X(OPTIONAL_GET, optional_get, optional_get, 1, 1, 1, no, TRAIT_DYNAMIC)
// clang-format on
