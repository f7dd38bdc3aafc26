// Finds the cells of a graph, and puts a node of one step in the place of each.
#include "passes/recurrent/cell.h"

#include "interp/fold.h"

bool cell_align_products(Cell *cell) {
  const Gate *first = &cell->gates[0];
  for (Gate *gate = cell->gates + 1; gate < cell->gates + cell->gate_count; gate++) {
    Gate rest = *gate;
    if (gate->product_count != first->product_count)
      return false;
    for (int i = first->product_count - 1; i >= 0; i--) {
      gate->products[i].input = first->products[i].input;
      if (!gate_take_product(&rest, first->products[i].input, &gate->products[i].block))
        return false;
    }
  }
  return true;
}

// Where each node stands in a graph.
typedef struct {
  Graph *graph;
  Map by_id;
} Places;

static Places list_places(Graph *graph, Arena *scratch) {
  Places places = {graph, {scratch}};
  int count = 0;
  FOR_EACH_NODE(node, graph) {
    *map_slot(&places.by_id, &node->id, sizeof node->id) =
        arena_copy(scratch, &count, sizeof count);
    count++;
  }
  return places;
}

// -1 for a node of an outer graph.
static int place_of(const Places *places, const Node *node) {
  const int *place = map_find(&places->by_id, &node->id, sizeof node->id);
  return place ? *place : -1;
}

// The new node goes where the first of the cell's results is computed.
static Node *position_of(const Cell *cell) {
  return (cell->new_cell ? cell->new_cell : cell->new_hidden)->node;
}

// True if the band can be read at the cell's position, and has the cell's rows or, if it may
// broadcast, one.
static bool is_usable(const Places *places, const Cell *cell, Band band, bool broadcasts) {
  if (!band.value)
    return true;
  Dim rows = matrix_rows(band.value);
  Dim cell_rows = matrix_rows(cell->new_hidden);
  if (rows == 1 ? !broadcasts && cell_rows != 1 : dim_conflict(rows, cell_rows))
    return false;
  return !band.value->node ||
         place_of(places, band.value->node) < place_of(places, position_of(cell));
}

static bool can_build(const Places *places, const Cell *cell) {
  if (!cell->recurrent[0].matrix || cell->width < 2 || position_of(cell)->graph != places->graph ||
      !dtype_is_float(cell->new_hidden->type.dtype))
    return false;
  bool usable =
      is_usable(places, cell, cell->hidden, true) && is_usable(places, cell, cell->cell, true);
  if (cell->new_cell && matrix_rows(cell->new_cell) == 1 && matrix_rows(cell->new_hidden) != 1)
    return false;
  bool has_rows = matrix_rows(cell->new_hidden) == 1; // the input half decides the node's batch
  for (const Gate *gate = cell->gates; gate < cell->gates + cell->gate_count; gate++) {
    for (int i = 0; i < gate->product_count; i++)
      usable = usable && is_usable(places, cell, gate->products[i].input, false);
    for (int i = 0; i < gate->sum.count; i++) {
      usable = usable && is_usable(places, cell, gate->sum.terms[i], true);
      has_rows = has_rows || matrix_rows(gate->sum.terms[i].value) != 1;
    }
  }
  return usable && (has_rows || cell->gates[0].product_count);
}

// The products that --keep-float names, by the id of their weights.
static Map list_float_products(Graph *graph, const PassOptions *options, Arena *scratch) {
  Map products = {scratch};
  FOR_EACH_NODE(node, graph)
    if (node->op == OP_MATMUL && pass_keeps_float(options, node))
      *map_slot(&products, &node->operands[LINEAR_WEIGHTS]->id, sizeof(int)) = node;
  return products;
}

static void take_origin(Builder *builder, const Map *products, Block block) {
  const Node *product = block.matrix ? map_find(products, &block.matrix->id, sizeof(int)) : NULL;
  if (product)
    builder->origin = product->origin;
}

// A cell stays in floats if a product with any of its matrices does.
static Builder builder_for(const Cell *cell, const Map *float_products) {
  Builder builder = builder_before(position_of(cell), fold_node);
  take_origin(&builder, float_products, cell->projection.block);
  for (int gate = 0; gate < cell->gate_count; gate++) {
    take_origin(&builder, float_products, cell->recurrent[gate]);
    for (int i = 0; i < cell->gates[gate].product_count; i++)
      take_origin(&builder, float_products, cell->gates[gate].products[i].block);
  }
  return builder;
}

// Cells refer to one another's results, so none is replaced until all are built.
static Status replace_cells(Graph *graph, const PassOptions *options, Arena *scratch,
                            Cell *const *cells, int count) {
  Places places = list_places(graph, scratch);
  Map float_products = list_float_products(graph, options, scratch);
  SharedWeights shared = {{scratch}, {scratch}};
  Value **outputs = ARENA_ARRAY(scratch, Value *, (size_t)count);
  Value **new_cells = ARENA_ARRAY(scratch, Value *, (size_t)count);
  int last_place = 0;
  for (int i = 0; i < count; i++) {
    if (!can_build(&places, cells[i]))
      continue;
    int place = place_of(&places, position_of(cells[i]));
    if (place < last_place)
      shared.computed = (Map){scratch};
    last_place = place;
    Builder builder = builder_for(cells[i], &float_products);
    build_cell(&builder, &shared, cells[i], &outputs[i], &new_cells[i]);
    TRY(builder_finish(&builder));
  }
  for (int i = 0; i < count; i++) {
    Value *projected = cells[i]->projection.result;
    if (outputs[i])
      value_replace(projected ? projected : cells[i]->new_hidden, outputs[i]);
    if (new_cells[i])
      value_replace(cells[i]->new_cell, new_cells[i]);
  }
  return STATUS_OK;
}

Status fuse_cells(Graph *graph, const PassOptions *options, Arena *scratch) {
  ARRAY(Cell *) cells = {0};
  Cell cell;
  FOR_EACH_NODE(node, graph)
    if (match_lstm(node, &cell) || match_gru(node, &cell) || match_rnn(node, &cell))
      ARRAY_PUSH(scratch, &cells, arena_copy(scratch, &cell, sizeof cell));
  if (!cells.count)
    return STATUS_OK;
  settle_cells(scratch, cells.items, cells.count);
  return replace_cells(graph, options, scratch, cells.items, cells.count);
}
