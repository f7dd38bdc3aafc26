// Transposes are looked through: each value is stored in one order, and is demanded in others by
// the nodes that read it or a transpose of it. Every distinct order demanded but not stored costs a
// copy. Giving a node a plan, or taking it away, changes that cost by an amount known locally.
//
// 1. Forwards, every node that can takes the order in which its operands are stored.
// 2. Backwards, a plan is dropped unless it saves something.
// 3. The plans of a connected set of values are all dropped if together they cost more.
// 4. Forwards, nodes that do better next to their producer get a plan if it costs nothing.
#include "passes/layout/search.h"

// Stands for an open dimension.
enum { NOMINAL_DIM = 32 };

typedef struct Demand {
  Order order;
  int readers;
  struct Demand *next;
} Demand;

// A value that is not the result of a transpose.
typedef struct Storage {
  const Value *value;
  Order stored;
  Demand *demands;
  struct Storage *leader; // of its connected set; NULL for the leader itself
  double set_change;      // in a leader: what the set's plans have added to the cost
} Storage;

// A value as a transpose of what is stored.
typedef struct {
  Storage *storage; // NULL for constants, which are transposed for free, and for unknown ranks
  Order order;
} Alias;

typedef struct {
  Arena *arena;
  Alias **aliases;          // by value id
  const LayoutPlan **plans; // by node id
  ARRAY(Node *) nodes;      // those that read elements, in order, with the nodes of regions
} Search;

static const Alias *alias_of(Search *search, const Value *value) {
  Alias **slot = &search->aliases[value->id];
  if (*slot)
    return *slot;
  Alias *alias = *slot = ARENA_NEW(search->arena, Alias);
  if (value->constant || value->type.rank == RANK_UNKNOWN || !type_is_tensor(&value->type))
    return alias;
  alias->order = order_identity(value->type.rank);
  alias->storage = ARENA_NEW(search->arena, Storage);
  *alias->storage = (Storage){value, alias->order};
  return alias;
}

// In bytes. A transpose that only moves dimensions of 1 is a reshape, and costs next to nothing.
static double demand_cost(const Storage *storage, const Demand *demand) {
  const Type *type = &storage->value->type;
  if (!demand->readers || order_equal(&demand->order, &storage->stored))
    return 0;
  if (order_same_memory(&demand->order, &storage->stored, type))
    return 1;
  double bytes = (double)dtype_size(type->dtype);
  for (int axis = 0; axis < type->rank; axis++)
    bytes *= dim_is_known(type->dims[axis]) ? (double)type->dims[axis] : NOMINAL_DIM;
  return bytes + 1;
}

// These three return the change in cost.
static double add_readers(Search *search, const Value *value, const LayoutPlan *plan, int readers) {
  const Alias *alias = alias_of(search, value);
  Storage *storage = alias->storage;
  if (!storage)
    return 0;
  Order wanted = plan ? layout_operand_order(plan, value) : order_identity(value->type.rank);
  Order order = order_compose(&alias->order, &wanted);
  Demand **link = &storage->demands;
  while (*link && !order_equal(&(*link)->order, &order))
    link = &(*link)->next;
  if (!*link)
    *link = arena_copy(search->arena, &(Demand){order}, sizeof(Demand));
  double before = demand_cost(storage, *link);
  (*link)->readers += readers;
  return demand_cost(storage, *link) - before;
}

static double store_in_order(Storage *storage, Order order) {
  double change = 0;
  for (const Demand *demand = storage->demands; demand; demand = demand->next)
    change -= demand_cost(storage, demand);
  storage->stored = order;
  for (const Demand *demand = storage->demands; demand; demand = demand->next)
    change += demand_cost(storage, demand);
  return change;
}

static double set_plan(Search *search, const Node *node, const LayoutPlan *plan) {
  double change = 0;
  for (int i = 0; i < node->operand_count; i++)
    if (layout_moves_operand(node, i))
      change += add_readers(search, node->operands[i], search->plans[node->id], -1) +
                add_readers(search, node->operands[i], plan, 1);
  for (int i = 0; i < node->result_count; i++) {
    const Value *result = node->results[i];
    change += store_in_order(alias_of(search, result)->storage,
                             plan ? plan->results : order_identity(result->type.rank));
  }
  search->plans[node->id] = plan;
  return change;
}

static void collect_node(Search *search, Node *node) {
  Order order;
  if (node_as_order(node, &order)) {
    Alias alias = *alias_of(search, node->operands[0]);
    alias.order = order_compose(&alias.order, &order);
    search->aliases[node->results[0]->id] = arena_copy(search->arena, &alias, sizeof alias);
  } else if (!op_has(node->op, TRAIT_READS_TYPE)) {
    ARRAY_PUSH(search->arena, &search->nodes, node);
    for (int i = 0; i < node->operand_count; i++)
      if (node->operands[i])
        add_readers(search, node->operands[i], NULL, 1);
  }
}

static void collect_graph(Search *search, const Graph *graph) {
  for (Node *node = graph->first; node; node = node->next) {
    for (int i = 0; i < node->region_count && node->op != OP_FUSION; i++)
      collect_graph(search, node->regions[i]);
    collect_node(search, node);
  }
}

// The plan that follows the operand which costs most to read in the node's own order, or NULL.
static const LayoutPlan *propose(Search *search, const Node *node) {
  for (int i = 0; i < node->result_count; i++)
    if (!alias_of(search, node->results[i])->storage)
      return NULL;
  Order offered = {0};
  double highest = 0;
  for (int i = 0; i < node->operand_count && node->result_count; i++) {
    const Alias *alias = layout_moves_operand(node, i) ? alias_of(search, node->operands[i]) : NULL;
    if (!alias || !alias->storage)
      continue;
    double cost = demand_cost(alias->storage, &(Demand){alias->order, 1});
    if (cost <= highest)
      continue;
    Order inverse = order_inverse(&alias->order);
    offered = order_compose(&inverse, &alias->storage->stored);
    highest = cost;
  }
  LayoutPlan plan;
  if (highest == 0 || !layout_plan(node, &offered, &plan))
    return NULL;
  return arena_copy(search->arena, &plan, sizeof plan);
}

static Storage *leader_of(Search *search, const Value *value) {
  Storage *storage = alias_of(search, value)->storage;
  for (; storage && storage->leader; storage = storage->leader)
    if (storage->leader->leader)
      storage->leader = storage->leader->leader;
  return storage;
}

static void join(Storage *leader, Storage *other) {
  if (!other || other == leader)
    return;
  other->leader = leader;
  leader->set_change += other->set_change;
}

static void follow_operands(Search *search, const Node *node) {
  const LayoutPlan *plan = propose(search, node);
  if (!plan)
    return;
  Storage *leader = leader_of(search, node->results[0]);
  for (int i = 0; i < node->operand_count; i++)
    if (layout_moves_operand(node, i))
      join(leader, leader_of(search, node->operands[i]));
  for (int i = 1; i < node->result_count; i++)
    join(leader, leader_of(search, node->results[i]));
  leader->set_change += set_plan(search, node, plan);
}

// Keeps the new plan, which may be none, unless it adds to the cost.
static void try_plan(Search *search, const Node *node, const LayoutPlan *plan) {
  const LayoutPlan *old = search->plans[node->id];
  double change = set_plan(search, node, plan);
  if (change > 0)
    set_plan(search, node, old);
  else
    leader_of(search, node->results[0])->set_change += change;
}

// Such a node can be fused into its producer, or comes to work along the last axis.
static bool gains_from(const Node *node, const LayoutPlan *plan) {
  int64_t last = plan->operands.axes[plan->operands.rank - 1];
  switch (node->op) {
  case OP_BATCH_NORM:
  case OP_QUANTIZE:
  case OP_DEQUANTIZE:
    return true;
  case OP_SOFTMAX:
    return ((const SoftmaxAttributes *)node->attributes)->axis == last;
  case OP_NORMALIZE:
    return ints_equal(((const NormalizeAttributes *)node->attributes)->axes, INTS(last));
  default:
    return op_has(node->op, TRAIT_ELEMENTWISE);
  }
}

const LayoutPlan **layout_search(Module *module, Arena *arena) {
  Search search = {arena, ARENA_ARRAY(arena, Alias *, (size_t)module->value_count),
                   ARENA_ARRAY(arena, const LayoutPlan *, (size_t)module->node_count)};
  collect_graph(&search, module->graph);
  Node **nodes = search.nodes.items;
  int count = search.nodes.count;
  for (int i = 0; i < count; i++)
    follow_operands(&search, nodes[i]);
  for (int i = count - 1; i >= 0; i--)
    if (search.plans[nodes[i]->id])
      try_plan(&search, nodes[i], NULL);
  for (int i = 0; i < count; i++)
    if (search.plans[nodes[i]->id] && leader_of(&search, nodes[i]->results[0])->set_change > 0)
      set_plan(&search, nodes[i], NULL);
  for (int i = 0; i < count; i++) {
    const LayoutPlan *plan = search.plans[nodes[i]->id] ? NULL : propose(&search, nodes[i]);
    if (plan && gains_from(nodes[i], plan))
      try_plan(&search, nodes[i], plan);
  }
  return search.plans;
}
