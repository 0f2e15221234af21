typedef struct {
    int32_t op, node, a, b, c, d;
} instruction;

typedef struct {
    const instruction *code;
    int32_t length, nodes, longest_tape;
    const double *constants; /* each node's value, if it is a constant or a sum */
    const uint64_t *bits; /* the same, if it is an integer, which a double may not hold */
    const int32_t *term_nodes;
    const double *term_weights;
    const double *curves;
    const double *memory; /* inputs, outputs, states, and then the rest */
    int32_t inputs, outputs, states, cells;
    int32_t sites, slots; /* of the decisions that rounding can tip */
    int32_t all_sites, all_slots; /* with the other decisions, which are numbered after those */
    void (*native_step)(void *machine, int64_t step); /* if not null, a quicker plain run */
} program;

/* A decision on values up to `size` is a tie within `width`, and on larger ones in proportion. */
typedef struct {
    double width, size, is_undithered;
} margin;

/* One recording. Any pointer but the first two may be null. */
typedef struct {
    int64_t steps;
    const double *inputs;
    double *outputs;
    double *states; /* after each step */
    double *lowest, *highest; /* of each node */
    int64_t *arms; /* two for each node: how often a branch took each of its arms */

    const int32_t *follow; /* another run's decisions */
    const margin *margins; /* for each site, how near a tie must be for them to be followed */
    int32_t *decisions;
    double *gaps; /* what each decision was made on */
    uint8_t *ties; /* 1 on a step with a tie, 2 if following changed a decision */

    const double *per_usual; /* for each node, one over its usual size, or zero */
    double *excess; /* on each step, the most that any node is of its usual size */
    uint8_t *undefined; /* 1 on a step with a division by zero, or an argument out of its domain */

    /* Copies of the program that step beside it, on dithered inputs. This needs `margins`. */
    int32_t copies;
    uint64_t *random; /* as `carried`, so that dither goes on from an earlier job. Zero at first */
    const double *dither; /* the amplitude for each input */
    const double *periods; /* of each output; infinite unless it is an angle */
    double *carried; /* the states of the program and then of each copy, before and after */
    double *spread; /* on each step, the most by which a copy's outputs differ */

    /* The rest is found by a reverse sweep, which needs `states`. */
    const double *output_shares; /* on each step, one over the error that each output may have */
    const double *site_shares; /* one over the precision that each decision needs */
    double *peaks; /* five mean squares for each node */
    const uint8_t *counted; /* 1 on the steps whose errors go into those, if not all do */
    const double *target; /* weights on the last step's outputs, and then on its states */
    double *slopes; /* of that weighted sum, in each step's inputs and then in its first states */
} job;

int twin_run(const program *p, const job *j);
