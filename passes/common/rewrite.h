// What most passes are made of: a rule, tried on every node.
#pragma once

#include "ir/builder.h"

// Guards, builds and replaces, and returns true if it changed anything. `builder` folds constants,
// and adds nodes before `node`. A rule need not remove the nodes that it leaves unused.
typedef bool (*Rule)(Builder *builder, Node *node, void *context);

// Visits every node in order, regions first, with its types brought up to date. After a change the
// nodes that the rule built are visited too, so a rule must not undo another's work.
// The nodes inside a fusion are not visited. Unused constants may be freed between two nodes.
MUST_USE Status rewrite_module(Module *module, Rule rule, void *context);

// Redirects the uses of a node's one result. Returns true, for a rule to return.
bool replace_result(Node *node, Value *replacement);
bool replace_results(Node *node, Value *const *replacements);

// The node that defines a value, if the value is used once and in that node's graph; else NULL.
// Such a node can be merged into its user without doing its work twice.
Node *private_producer(const Value *value);

// IF_THEN or IF_ELSE for an `if` whose condition is a constant; otherwise -1.
int taken_branch(const Node *node);

// Removes a node if it is unused, and then the producers that this leaves unused.
void remove_if_unused(Node *node);

// The same as `rewrite_module`, from the last node to the first, for rules that hand work on to a
// node's producers. Each node is visited once, and the nodes that the rule builds are not.
MUST_USE Status rewrite_module_backwards(Module *module, Rule rule, void *context);

// Moves nodes, listed from the last to the first, into a fusion that takes the place of the last.
// Its operands are `inputs`, which are distinct; the nodes read nothing else but constants.
MUST_USE Status wrap_in_fusion(Node *const *nodes, int node_count, Value *const *inputs,
                               int input_count, Node **fusion);
