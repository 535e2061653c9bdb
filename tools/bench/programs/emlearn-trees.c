#include "eml_trees.h"
#include "support.h"

enum { TREES = 12, DEPTH = 8, FEATURES = 16, CLASSES = 6, SAMPLES = 500 };

static EmlTreesNode nodes[TREES << DEPTH];
static int32_t roots[TREES];
static uint8_t leaves[CLASSES] = {0, 1, 2, 3, 4, 5};
static EmlTrees forest = {
    .nodes = nodes, .n_trees = TREES, .tree_roots = roots, .n_leaves = CLASSES, .leaves = leaves,
    .n_features = FEATURES, .n_classes = CLASSES,
};

/* Grows an uneven tree, breadth first, in place of a trained one. A child is a distance, or if negative a leaf. */
static void grow_tree(uint32_t *state) {
    int at = forest.n_nodes++;
    for (int depth = 1; at < forest.n_nodes; depth++) {
        for (int end = forest.n_nodes; at < end; at++) {
            int16_t children[2];
            for (int side = 0; side < 2; side++) {
                bool is_leaf = depth == DEPTH || (depth > 2 && draw(state) % 4 == 0);
                children[side] = is_leaf ? -1 - (int)(draw(state) % CLASSES) : forest.n_nodes++ - at;
            }
            int8_t feature = draw(state) % FEATURES;
            nodes[at] = (EmlTreesNode){feature, (int16_t)draw(state) / 2, children[0], children[1]};
        }
    }
}

uint32_t run(uint32_t seed) {
    /* The model is the same for every seed. */
    uint32_t model = 1, hash = 0;
    for (int tree = 0; tree < TREES; tree++) roots[tree] = forest.n_nodes, grow_tree(&model);
    for (int sample = 0; sample < SAMPLES; sample++) {
        int16_t features[FEATURES];
        for (int i = 0; i < FEATURES; i++) features[i] = draw(&seed);
        int32_t class = eml_trees_predict(&forest, features, FEATURES);
        if (class < 0) return 0;
        hash = hash * 31 + class;
    }
    return hash;
}
