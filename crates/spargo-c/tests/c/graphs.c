// Generalised SpMM, against a loop over the edges.

#include "support.h"

#include <math.h>
#include <string.h>

enum { SOURCES = 7, DESTINATIONS = 5, EDGES = 16, WIDTH = 6, HEADS = 2 };

// Four edges come into each destination but the last.
static const int64_t OFFSETS[DESTINATIONS + 1] = {0, 4, 8, 12, 16, 16};

static spargo_graph *graph_of(const int64_t *sources, bool is_compressed, spargo_index_type type, int base) {
    int64_t destinations[EDGES];
    for (int e = 0; e < EDGES; e++) destinations[e] = e / 4;
    const void *placed = put_indices(type, sources, EDGES, base);
    spargo_graph *graph;
    if (is_compressed) {
        OK(spargo_graph_from_rows(&graph, type, SOURCES, DESTINATIONS, base,
                                  put_indices(type, OFFSETS, DESTINATIONS + 1, base), placed, device));
    } else {
        OK(spargo_graph_from_edges(&graph, type, SOURCES, DESTINATIONS, EDGES, base, placed,
                                   put_indices(type, destinations, EDGES, base), device));
    }
    return graph;
}

static void gspmm_matches_a_plain_loop(void) {
    for (int variant = 0; variant < 8; variant++) {
        const spargo_value_type type = variant % 2 ? SPARGO_F32 : SPARGO_F64;
        int64_t sources[EDGES];
        Number x[SOURCES * WIDTH], weights[EDGES * HEADS], sums[DESTINATIONS * WIDTH] = {0},
                                                                               maxima[DESTINATIONS * WIDTH] = {0};
        for (int k = 0; k < LENGTH(x); k++) x[k] = random_number(type);
        for (int k = 0; k < LENGTH(weights); k++) weights[k] = random_number(type);
        for (int e = 0; e < EDGES; e++) {
            sources[e] = random_below(SOURCES);
            for (int f = 0; f < WIDTH; f++) {
                const int at = e / 4 * WIDTH + f;
                const Number feature = x[sources[e] * WIDTH + f];
                sums[at] += feature * weights[e * HEADS + f / (WIDTH / HEADS)];
                maxima[at] = e % 4 == 0 ? feature : fmax(creal(maxima[at]), creal(feature));
            }
        }

        spargo_graph *graph = graph_of(sources, variant / 4, variant % 2 ? SPARGO_I32 : SPARGO_I64, variant / 2 % 2);
        void *lhs = put_values(type, x, LENGTH(x)), *out = put_values(type, NULL, LENGTH(sums));
        OK(spargo_gspmm(graph, type, "mul", "sum", WIDTH, lhs, HEADS, put_values(type, weights, LENGTH(weights)), out));
        EXPECT(holds(type, out, sums, LENGTH(sums)));
        OK(spargo_gspmm(graph, type, "copy_lhs", "max", WIDTH, lhs, 0, NULL, lhs));
        EXPECT(holds(type, lhs, maxima, LENGTH(maxima)));

        REFUSED(spargo_gspmm(graph, type, "mul", "sum", WIDTH, lhs, 4, lhs, out), "the smaller must divide the larger");
        REFUSED(spargo_gspmm(graph, type, "mul", "sum", WIDTH, lhs, 1, NULL, out), "rhs is NULL");
        REFUSED(spargo_gspmm(graph, type, "times", "sum", WIDTH, lhs, 1, lhs, out), "unknown operator");
        REFUSED(spargo_gspmm(graph, SPARGO_COMPLEX_F64, "copy_lhs", "sum", WIDTH, lhs, 0, NULL, out), "value_type");
        OK(spargo_graph_destroy(graph));
    }
}

static void gspmm_takes_half_precision(void) {
    // The bits of 1, and of four times that.
    const struct {
        spargo_value_type type;
        uint16_t one, four;
    } halves[] = {{SPARGO_F16, 0x3c00, 0x4400}, {SPARGO_BF16, 0x3f80, 0x4080}};
    spargo_graph *graph = graph_of((int64_t[EDGES]){0}, true, SPARGO_I32, 0);
    for (int k = 0; k < LENGTH(halves); k++) {
        uint16_t ones[EDGES], out[DESTINATIONS];
        for (int e = 0; e < EDGES; e++) ones[e] = halves[k].one;
        OK(spargo_gspmm(graph, halves[k].type, "copy_rhs", "sum", 0, NULL, 1, put(ones, sizeof ones), out));
        EXPECT(out[0] == halves[k].four && out[DESTINATIONS - 1] == 0);
    }
    OK(spargo_graph_destroy(graph));

    const void *nodes = put_indices(SPARGO_I32, (int64_t[]){1, 3}, 2, 0);
    REFUSED(spargo_graph_from_edges(&graph, SPARGO_I32, 3, 4, 2, 0, nodes, nodes, device), "edge 1 has the source 3");
    REFUSED(spargo_graph_from_edges(&graph, SPARGO_I32, 3, 2, 2, 1, nodes, nodes, device),
            "entry 2 of destinations is 3, but must be from 1 to 2");
}

const Test GRAPH_TESTS[] = {
    {"gspmm_matches_a_plain_loop", gspmm_matches_a_plain_loop},
    {"gspmm_takes_half_precision", gspmm_takes_half_precision},
    {NULL, NULL},
};
