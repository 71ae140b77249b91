// spargo: fast, reproducible sparse linear algebra on NVIDIA GPUs and on CPUs.
//
// Errors
//   A function returns SPARGO_OK or the kind of its error, and spargo_last_error() then has the message. Nothing is
//   printed, and no signal handler is installed. A NULL, a handle of the wrong type, an index out of range and an
//   unknown option are errors. Only an array's length and the type of its items cannot be checked.
//
// Who owns what
//   Every array and string stays yours. spargo copies what it needs, and keeps no pointer to one after the call. A
//   handle is yours until you destroy it. Handles do not depend on each other, so destroy them in any order. A function
//   that fails to make a handle sets it to NULL, and destroying NULL does nothing.
//
// Host and device pointers
//   An array may be in the host's memory or in a GPU's, whichever device does the work; spargo asks the driver.
//   Strings, structs and single numbers are the host's. Work on a GPU follows your earlier work on your stream, which
//   is CUDA's legacy default stream until you call spargo_set_stream. Each function returns when its work is done,
//   except that spargo_matrix_apply, spargo_preconditioner_apply and spargo_gspmm only queue it if their arrays are on
//   the GPU.
//
// Threads
//   Any thread may call any function, and threads may share any handle. Calls that change a handle or solve with it
//   take turns. The last error, the stream and the progress callback belong to the calling thread.
//
// Numbers
//   A complex number is a real part and then an imaginary part, as in C99, C++ and Fortran. Several vectors come one
//   after another, with no gaps. Options are a string of name=value pairs with spaces between them, or NULL for none.
//   Messages count rows from the index base of their matrix. Your rounding mode, floating-point traps and flush-to-zero
//   setting do not apply within a call.


#ifndef SPARGO_H
#define SPARGO_H

// This file is generated from the crate spargo-c, so make any change there.

#include <stddef.h>
#include <stdint.h>

// What a function returns.
typedef enum {
    // Success.
    SPARGO_OK = 0,
    // A NULL, a wrong handle, an index out of range, an unknown option, or a size past a limit.
    SPARGO_INVALID_ARGUMENT = 1,
    // An array holds a NaN or an infinity.
    SPARGO_NOT_FINITE = 2,
    // A refactorization got a matrix with an entry outside the first one's pattern.
    SPARGO_PATTERN_CHANGED = 3,
    // The method needs a symmetric or Hermitian matrix.
    SPARGO_NOT_SYMMETRIC = 4,
    // A Cholesky factorization has failed.
    SPARGO_NOT_POSITIVE_DEFINITE = 5,
    // The matrix, or a pivot of an incomplete factor, is singular to working precision.
    SPARGO_SINGULAR = 6,
    // A factor overflows, or multigrid does not suit the matrix.
    SPARGO_FACTORIZATION_FAILED = 7,
    // A solve has found no answer that it can vouch for.
    SPARGO_NOT_CONVERGED = 8,
    // The work does not fit in the memory of the host or of the GPU.
    SPARGO_OUT_OF_MEMORY = 9,
    // The GPU, its driver or NVRTC is missing.
    SPARGO_DEVICE_UNAVAILABLE = 10,
    // The driver or a kernel has reported a fault.
    SPARGO_DEVICE_FAULT = 11,
    // A file cannot be read or written, or is not of the right format.
    SPARGO_FILE_ERROR = 12,
    // The progress callback has asked to stop.
    SPARGO_CANCELLED = 13,
    // A bug in spargo. The handle is of no further use. Other MPI ranks do not learn of this error, so abort their
    // job.
    SPARGO_INTERNAL_ERROR = 14,
} spargo_status;

// A sparse Cholesky, LDL or LU factor.
typedef struct spargo_factor spargo_factor;

// Directed edges from one set of nodes to another, which may be the same. Repeated edges and self loops are allowed.
typedef struct spargo_graph spargo_graph;

// A square sparse matrix, or one MPI rank's rows of one. It has its own copy of the indices and the values.
typedef struct spargo_matrix spargo_matrix;

// A matrix M that is near A and quick to solve with, for a Krylov loop of your own.
typedef struct spargo_preconditioner spargo_preconditioner;

// The processes that share a matrix.
typedef struct spargo_ranks spargo_ranks;

// A matrix with its factor or its preconditioner. It chooses the method, and returns only an answer that it can vouch
// for.
typedef struct spargo_solver spargo_solver;

// A Gaussian field at some sites, with a mean and the precision matrix T T', where T is sparse.
typedef struct spargo_vecchia spargo_vecchia;

// Hears how long work is going. `task` is a word, `fraction` runs from 0 to 1, and `detail` has a few more words, such
// as the residual. The strings last until it returns. If it returns anything but 0, the work ends with
// SPARGO_CANCELLED.
//
// It may run on one of spargo's threads, but never twice at once for one call. It must not throw or jump out, and
// any call of spargo within it is refused.
typedef int (*spargo_progress)(void *context, const char *task, double fraction, const char *detail);

// The type of the values: SPARGO_F32, SPARGO_F64, SPARGO_COMPLEX_F32 or SPARGO_COMPLEX_F64.
typedef int spargo_value_type;

// The type of the indices: SPARGO_I32 or SPARGO_I64.
typedef int spargo_index_type;

// The order of the entries of a block or of a dense matrix: SPARGO_ROW_MAJOR or SPARGO_COLUMN_MAJOR.
typedef int spargo_layout;

// How the two triangles of a matrix are related: SPARGO_SYMMETRIC or, for complex values, also SPARGO_HERMITIAN.
typedef int spargo_symmetry;

// How a solve went. Of several right-hand sides, each residual and error is the largest, and the rest is that of the
// hardest one. A figure that does not apply is -1, and a text that does not fit is cut short.
typedef struct {
    // 1 if every answer may be used: it met the tolerance, or it has an error estimate.
    int converged;
    // 1 if the residual met the tolerance, both as it is and with the rows scaled.
    int met_tolerance;
    // Those of all methods together. BiCGSTAB counts in halves, and a solve with a complete factor is one.
    double iterations;
    // The 2-norm of b - A x over that of b.
    double relative_residual;
    // The same with each equation divided by its largest coefficient.
    double scaled_residual;
    // The largest |b - A x| / (|A| |x| + |b|) of any row.
    double backward_error;
    // An estimate of the relative error of an answer that is returned though it misses the tolerance.
    double error_estimate;
    // The pivots of the complete factor that were lifted, because the matrix is singular.
    int64_t perturbed_pivots;
    // The positive, the negative and the zero eigenvalues, if an LDL factor has counted them.
    int64_t inertia[3];
    // The levels of the hierarchy, if multigrid or CPR ran last.
    int64_t levels;
    // The entries of all those levels over the entries of the finest.
    double operator_complexity;
    // The unknown of each block that CPR took for the pressure, counting from 0.
    int64_t pressure_index;
    // The number of residuals that spargo_solver_history has.
    int64_t history_length;
    // The time that the last setup or refactorization spent on the pattern.
    double analyze_seconds;
    // The time that it spent on the values.
    double factor_seconds;
    // Where the work ran: "cpu" or "cuda:N".
    char device[16];
    // "cholesky", "ldl", "lu", or the Krylov method that ran last.
    char method[16];
    // The preconditioner that ran last, or "" for a direct solve.
    char preconditioner[64];
    // Why the solve ended, such as "converged".
    char stop[32];
    // Why this method ran.
    char reason[512];
    // What failed on the way and was got round, and why a GPU was not used, a line for each.
    char notes[1024];
} spargo_report;

// The half of a dense matrix that is used: SPARGO_LOWER or SPARGO_UPPER.
typedef int spargo_triangle;

// The figures of a fitted model.
typedef struct {
    // The number of sites.
    int64_t num_sites;
    // The most neighbours that a site has.
    int64_t neighbors;
    // The number of entries in T.
    int64_t nnz;
    // What was added to the diagonal of each site's block. If that was relative, this is its mean.
    double lambda;
    // The least value of the fit's objective.
    double objective;
    // The sites whose block was singular, such as constant or repeated ones.
    int64_t num_singular;
    // The sites that are left out, since they had too few values. Their means are NaN.
    int64_t num_unobserved;
} spargo_vecchia_summary;

// Bytes that go to another rank, or come from it.
typedef struct {
    // The other rank, which may be this one.
    int rank;
    // The number of bytes, at most 2^30.
    int length;
    // Where they are, in the host's memory.
    void *bytes;
} spargo_message;

// What a distributed solve needs of MPI. spargo_mpi.h fills this in, so only a binding of another language needs to.
// Each function returns 0, or else an error that ends this rank's call without a word to the others. They are called
// one at a time, but from any thread.
typedef struct {
    // Passed on to each function.
    void *context;
    // This process's number, counting from 0.
    int rank;
    // The number of processes.
    int size;
    // MPI_Allgatherv of bytes: rank k has lengths[k] of them in `own`, and they go to `all` from starts[k] on.
    int (*all_gather)(void *context, const void *own, const int *lengths, const int *starts, void *all);
    // MPI_Alltoall of one number for each rank.
    int (*all_to_all)(void *context, const uint64_t *sent, uint64_t *received);
    // Starts an MPI_Irecv for each of `receives` and then an MPI_Isend for each of `sends`, in their order.
    int (*start)(void *context,
                 int num_receives,
                 const spargo_message *receives,
                 int num_sends,
                 const spargo_message *sends);
    // Waits for all that the last `start` began.
    int (*wait)(void *context);
    // Frees the context, once no handle needs it. It may be NULL.
    void (*release)(void *context);
    // NULL, or else why there is no communicator. spargo_ranks_create then fails with this message.
    const char *refusal;
} spargo_communicator;

// float.
#define SPARGO_F32 101

// double.
#define SPARGO_F64 102

// float complex.
#define SPARGO_COMPLEX_F32 103

// double complex.
#define SPARGO_COMPLEX_F64 104

// IEEE half precision, only for the features of a graph.
#define SPARGO_F16 105

// bfloat16, only for the features of a graph.
#define SPARGO_BF16 106

// int32_t.
#define SPARGO_I32 201

// int64_t.
#define SPARGO_I64 202

// Row after row, as in C.
#define SPARGO_ROW_MAJOR 301

// Column after column, as in Fortran.
#define SPARGO_COLUMN_MAJOR 302

// The diagonal and what is below it.
#define SPARGO_LOWER 401

// The diagonal and what is above it.
#define SPARGO_UPPER 402

// The matrix is its own transpose.
#define SPARGO_SYMMETRIC 501

// The matrix is its own conjugate transpose.
#define SPARGO_HERMITIAN 502

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last error, in UTF-8, or "" if it has had none. The string is spargo's, and lasts
// until the thread's next error.
const char *spargo_last_error(void);

// The row that this thread's last error blames, such as that of a failed pivot, or -1 if it blames none.
int64_t spargo_last_error_row(void);

// The library's version, such as "0.2.0". The string is spargo's, and never changes.
const char *spargo_version(void);

// Has this thread's later calls queue their work for the GPU `device`, which is "cuda" or "cuda:N", on `stream`. That
// is a cudaStream_t or a CUstream of the GPU's primary context, or NULL for the legacy default stream.
// A thread has one such stream. Set another, or NULL, before you destroy it.
spargo_status spargo_set_stream(const char *device, void *stream);

// Sets the number of threads, from 1 to 1,024, for all later work on the CPU in this process. By default there is one
// for each core, and MPI ranks on the same cores share them out. No result depends on the number.
spargo_status spargo_set_num_threads(int64_t count);

// Has this thread's later setups, factorizations, solves and fits report to `callback`, or with NULL to none.
// `context` is passed on to it, and must last for as long as it is set.
spargo_status spargo_set_progress(spargo_progress callback, void *context);

// Makes a matrix from compressed rows: CSR if `block_size` is 1, and otherwise BSR, with blocks of up to 8 by 8 that
// are each stored by rows. `offsets` has block_rows + 1 indices. `columns` has a block column for each block, and
// `values` has block_size * block_size values for each. All indices count from `index_base`, which is 0 or 1. A row's
// blocks may come in any order, and repeated ones add up.
//
// `device` is where the matrix is kept, and where work on it runs by default: "cpu", "cuda", "cuda:N", or NULL for the
// device that has `values`. Values that are on that GPU do not pass through the host.
spargo_status spargo_matrix_from_rows(spargo_matrix **matrix,
                                      spargo_value_type value_type,
                                      spargo_index_type index_type,
                                      int64_t block_rows,
                                      int64_t block_size,
                                      int64_t index_base,
                                      const void *offsets,
                                      const void *columns,
                                      const void *values,
                                      const char *device);

// The same as spargo_matrix_from_rows, with each block stored by rows or by columns.
spargo_status spargo_matrix_from_blocks(spargo_matrix **matrix,
                                        spargo_value_type value_type,
                                        spargo_index_type index_type,
                                        int64_t block_rows,
                                        int64_t block_size,
                                        spargo_layout block_layout,
                                        int64_t index_base,
                                        const void *offsets,
                                        const void *columns,
                                        const void *values,
                                        const char *device);

// Makes a matrix of order `n` from compressed columns (CSC). `offsets` has n + 1 indices, and `rows` and `values` have
// an item for each entry. The rest is as for spargo_matrix_from_rows.
spargo_status spargo_matrix_from_columns(spargo_matrix **matrix,
                                         spargo_value_type value_type,
                                         spargo_index_type index_type,
                                         int64_t n,
                                         int64_t index_base,
                                         const void *offsets,
                                         const void *rows,
                                         const void *values,
                                         const char *device);

// Makes a matrix of order `n` from triplets (COO). `rows`, `columns` and `values` each have `num_entries` items, in
// any order. Repeated entries add up, in the order in which they come. The rest is as for spargo_matrix_from_rows.
spargo_status spargo_matrix_from_triplets(spargo_matrix **matrix,
                                          spargo_value_type value_type,
                                          spargo_index_type index_type,
                                          int64_t n,
                                          int64_t num_entries,
                                          int64_t index_base,
                                          const void *rows,
                                          const void *columns,
                                          const void *values,
                                          const char *device);

// Says that the entries are one triangle of a symmetric or Hermitian matrix, and makes the matrix the whole of that.
// Later values are still those of the triangle. A block on the diagonal is taken as it is, so it must be given whole.
spargo_status spargo_matrix_mirror(spargo_matrix *matrix, spargo_symmetry symmetry);

// Gives a matrix new values: as many as it was made with, and in the same order. Nothing is sorted again. A solver, a
// preconditioner or a factor keeps the old values until you refactor it.
spargo_status spargo_matrix_set_values(spargo_matrix *matrix, const void *values);

// y = A x. Both have a value for each of the matrix's rows, and `y` may be `x` itself. A NaN passes into `y`.
spargo_status spargo_matrix_apply(const spargo_matrix *matrix, const void *x, void *y);

// Frees a matrix.
spargo_status spargo_matrix_destroy(spargo_matrix *matrix);

// Gives multigrid the rigid-body modes of an elastic body, in each solver and preconditioner that is made from the
// matrix afterwards. `coordinates` has 2 or 3 numbers for each node in turn, and the unknowns go node by node too.
spargo_status spargo_matrix_set_coordinates(spargo_matrix *matrix,
                                            int64_t num_nodes,
                                            int64_t num_dimensions,
                                            const double *coordinates);

// In place of coordinates, gives multigrid up to 16 vectors that the matrix maps to nearly zero.
spargo_status spargo_matrix_set_null_space(spargo_matrix *matrix, int64_t num_vectors, const double *vectors);

// Gives CPR a weight for each equation, such as a simulator's true-IMPES weights, in each solver and preconditioner
// that is made from the matrix afterwards. A refactorization keeps the weights that the solver was made with.
spargo_status spargo_matrix_set_pressure_weights(spargo_matrix *matrix, const double *weights);

// Sets the order of elimination, for each factorization that is made from the matrix afterwards and names no ordering.
// `permutation` lists all rows of scalars in that order, counted from the matrix's index base.
spargo_status spargo_matrix_set_ordering(spargo_matrix *matrix, spargo_index_type index_type, const void *permutation);

// Chooses a method for a matrix, and makes its factor or its preconditioner. The options are those of the manual's page
// "Solving a system", as in "method=cg preconditioner=amg rtol=1e-10". The message for an unknown name lists them all.
// One triangle is solved as the triangular matrix that it is. If it stands for more, call spargo_matrix_mirror first.
spargo_status spargo_solver_create(spargo_solver **solver, const spargo_matrix *matrix, const char *options);

// Takes a matrix with the first one's entries or fewer, such as the first one after spargo_matrix_set_values. The work
// on the pattern is kept. After a failure, the solves fail until a refactorization succeeds.
spargo_status spargo_solver_refactor(spargo_solver *solver, const spargo_matrix *matrix);

// Solves A x = b for `num_rhs` right-hand sides. `x` may be `b` itself. With SPARGO_NOT_CONVERGED it gets the best
// iterates, and after any other error it is unchanged.
spargo_status spargo_solver_solve(spargo_solver *solver, int64_t num_rhs, const void *b, void *x);

// The same as spargo_solver_solve, with an iteration that starts from `guess` and not from zero. `x` may be `guess`
// itself.
spargo_status spargo_solver_solve_from(spargo_solver *solver,
                                       int64_t num_rhs,
                                       const void *b,
                                       const void *guess,
                                       void *x);

// Frees a solver.
spargo_status spargo_solver_destroy(spargo_solver *solver);

// The report of the last solve, if that returned SPARGO_OK or SPARGO_NOT_CONVERGED.
spargo_status spargo_solver_report(const spargo_solver *solver, spargo_report *report);

// The 2-norm of the residual at each step of the last solve. `residuals` has room for `capacity` of them, which must
// be at least the report's history_length.
spargo_status spargo_solver_history(const spargo_solver *solver, int64_t capacity, double *residuals);

// Makes a preconditioner, with the options of a solver. "preconditioner=" names ilu0, which is the default, or dilu,
// jacobi, amg or cpr. "method=" may instead name a complete factor: cholesky, ldl, lu or direct. If it fails, no other
// takes over.
spargo_status spargo_preconditioner_create(spargo_preconditioner **preconditioner,
                                           const spargo_matrix *matrix,
                                           const char *options);

// Takes new values, as spargo_solver_refactor does. Multigrid keeps its prolongations.
spargo_status spargo_preconditioner_refactor(spargo_preconditioner *preconditioner, const spargo_matrix *matrix);

// Solves M z = r for one vector. It looks at no value, so a NaN in `r` passes into `z`. `z` may be `r` itself.
spargo_status spargo_preconditioner_apply(spargo_preconditioner *preconditioner, const void *r, void *z);

// Frees a preconditioner.
spargo_status spargo_preconditioner_destroy(spargo_preconditioner *preconditioner);

// Factors a positive definite matrix, which stores its lower triangle, its upper or both. The options are
//   device      cpu, cuda or cuda:N; by default the matrix's
//   ordering    auto, dissection, amd or natural
//   seed        that of the dissection
//   refine      the steps of iterative refinement in each solve; by default 0
//   regularize  true lifts the lost pivots of a singular matrix, as an interior-point method needs
spargo_status spargo_cholesky(spargo_factor **factor, const spargo_matrix *matrix, const char *options);

// Factors any symmetric or Hermitian matrix, singular or not, which stores its lower triangle, its upper or both. The
// options are device, ordering and seed as for spargo_cholesky, and
//   symmetry    hermitian or symmetric, for one triangle of a complex matrix whose diagonal is real
spargo_status spargo_ldl(spargo_factor **factor, const spargo_matrix *matrix, const char *options);

// Factors any nonsingular matrix. The options are device, ordering and seed as for spargo_cholesky.
spargo_status spargo_lu(spargo_factor **factor, const spargo_matrix *matrix, const char *options);

// Takes new values, as spargo_solver_refactor does.
spargo_status spargo_factor_refactor(spargo_factor *factor, const spargo_matrix *matrix);

// Solves A x = b for `num_rhs` right-hand sides. LDL and LU refine the answer. `x` may be `b` itself, and after an
// error it is unchanged.
spargo_status spargo_factor_solve(spargo_factor *factor, int64_t num_rhs, const void *b, void *x);

// The same with the transpose of an LU factor's matrix, or unless `conjugate` is 0 with its conjugate transpose.
spargo_status spargo_factor_solve_transposed(spargo_factor *factor,
                                             int conjugate,
                                             int64_t num_rhs,
                                             const void *b,
                                             void *x);

// The number of entries in the factor, and of the pivots that were lifted because the matrix is singular. Either may
// be NULL.
spargo_status spargo_factor_size(const spargo_factor *factor, int64_t *nnz, int64_t *perturbed_pivots);

// How many eigenvalues have each sign, from a Cholesky or an LDL factor. Any of the three may be NULL.
spargo_status spargo_factor_inertia(const spargo_factor *factor, int64_t *positive, int64_t *negative, int64_t *zero);

// ln |det A|, and in `sign` det A / |det A| as one value of the matrix's type. Either may be NULL. A singular matrix
// has minus infinity and 0 from LDL, but a regularized Cholesky factor gives the determinant with its pivots lifted.
spargo_status spargo_factor_log_determinant(const spargo_factor *factor, double *log_determinant, void *sign);

// Entries of the inverse, from a Cholesky or an LDL factor, for about the cost of two factorizations. `values` gets
// those at the places of the first matrix's values, as many and in the same order. `diagonal` gets one for each row.
// Either may be NULL.
spargo_status spargo_factor_selected_inverse(spargo_factor *factor, void *values, void *diagonal);

// Frees a factor.
spargo_status spargo_factor_destroy(spargo_factor *factor);

// Factors a positive definite matrix of order `n` in place, on the device that has it, as LAPACK's potrf does. Only
// `triangle` is read and written. `lda` is the distance between the starts of columns, or of rows if they are
// row-major. A matrix that is not positive definite to working precision is left with NaN in that triangle, and the
// message counts its rows from 0.
spargo_status spargo_dense_cholesky(spargo_value_type value_type,
                                    spargo_layout layout,
                                    spargo_triangle triangle,
                                    int64_t n,
                                    void *a,
                                    int64_t lda);

// Solves with the factor in `a`, as potrs does. `b` has n rows and `num_rhs` columns, in the same layout and on the
// same device, and is replaced by the solutions.
spargo_status spargo_dense_solve(spargo_value_type value_type,
                                 spargo_layout layout,
                                 spargo_triangle triangle,
                                 int64_t n,
                                 const void *a,
                                 int64_t lda,
                                 int64_t num_rhs,
                                 void *b,
                                 int64_t ldb);

// Factors `count` matrices as spargo_dense_cholesky does. They start `a_spacing` values apart. One that fails makes
// the call return SPARGO_NOT_POSITIVE_DEFINITE, but does not disturb the others. Unless `failed_rows` is NULL, it gets
// a number for each matrix: the row that failed, counted from 0, or else -1.
spargo_status spargo_batch_cholesky(spargo_value_type value_type,
                                    spargo_layout layout,
                                    spargo_triangle triangle,
                                    int64_t count,
                                    int64_t n,
                                    void *a,
                                    int64_t lda,
                                    int64_t a_spacing,
                                    int64_t *failed_rows);

// Solves with each of `count` factors as spargo_dense_solve does. The matrices of right-hand sides start `b_spacing`
// values apart. A factor that has failed gives NaN, and the call then returns SPARGO_NOT_FINITE with all other
// solutions in place.
spargo_status spargo_batch_solve(spargo_value_type value_type,
                                 spargo_layout layout,
                                 spargo_triangle triangle,
                                 int64_t count,
                                 int64_t n,
                                 const void *a,
                                 int64_t lda,
                                 int64_t a_spacing,
                                 int64_t num_rhs,
                                 void *b,
                                 int64_t ldb,
                                 int64_t b_spacing);

// ln det A for each of `count` factors. It is NaN for one that has failed, and the call then returns
// SPARGO_NOT_FINITE.
spargo_status spargo_batch_log_determinants(spargo_value_type value_type,
                                            int64_t count,
                                            int64_t n,
                                            const void *a,
                                            int64_t lda,
                                            int64_t a_spacing,
                                            double *log_determinants);

// Makes the graph whose edge e goes from sources[e] to destinations[e]. Nodes count from `index_base`: 0 or 1.
// `device` is where the graph is kept and its work runs: "cpu", "cuda", "cuda:N", or NULL for the device that has
// `sources`.
spargo_status spargo_graph_from_edges(spargo_graph **graph,
                                      spargo_index_type index_type,
                                      int64_t num_sources,
                                      int64_t num_destinations,
                                      int64_t num_edges,
                                      int64_t index_base,
                                      const void *sources,
                                      const void *destinations,
                                      const char *device);

// Makes a graph from compressed rows (CSR), with a row for each destination. `offsets` has num_destinations + 1
// indices, and `sources` has one for each edge. The rest is as for spargo_graph_from_edges.
spargo_status spargo_graph_from_rows(spargo_graph **graph,
                                     spargo_index_type index_type,
                                     int64_t num_sources,
                                     int64_t num_destinations,
                                     int64_t index_base,
                                     const void *offsets,
                                     const void *sources,
                                     const char *device);

// Generalised SpMM: row v of `out` is the reduction of op(lhs[u], rhs[e]) over the edges e from any u to v, or 0 if
// there are none. `op` is add, sub, mul, div, copy_lhs or copy_rhs, and `reduce` is sum, mean, max or min. With "mul"
// and "sum", and one weight for each edge, this is a sparse matrix times a dense one.
//
// `lhs` has `lhs_width` consecutive features for each source, and `rhs` has `rhs_width` for each edge, in the order in
// which the edges were given. An operand that `op` does not use may be NULL. `out` has the larger width for each
// destination. The smaller width must divide the larger, and each of its features then serves so many consecutive
// ones, as an attention head's weight does. The type is SPARGO_F32, SPARGO_F64, SPARGO_F16 or SPARGO_BF16. A NaN
// passes into the result.
spargo_status spargo_gspmm(const spargo_graph *graph,
                           spargo_value_type value_type,
                           const char *op,
                           const char *reduce,
                           int64_t lhs_width,
                           const void *lhs,
                           int64_t rhs_width,
                           const void *rhs,
                           void *out);

// Frees a graph.
spargo_status spargo_graph_destroy(spargo_graph *graph);

// Fits a model in which each site leans on its nearest neighbours. `samples` has `num_sites` values for each sample in
// turn, of SPARGO_F32 or SPARGO_F64, and a NaN is a gap. `locations` has `num_dimensions` coordinates for each site in
// turn. The options are
//   device           cpu, cuda or cuda:N; by default that which has the samples
//   neighbors        how many each site has; by default cross-validation chooses
//   lambda           what is added to the diagonal of each site's block
//   relative_lambda  in its place, the fraction of each site's sum of squares; by default cross-validation chooses this
//   center           false takes the mean to be 0
//   ordering         maximin or natural
//   sphere           true takes the coordinates for a longitude and a latitude in degrees
spargo_status spargo_vecchia_fit(spargo_vecchia **model,
                                 spargo_value_type value_type,
                                 int64_t num_samples,
                                 int64_t num_sites,
                                 const void *samples,
                                 int64_t num_dimensions,
                                 const double *locations,
                                 const char *options);

// Fits a model whose T has your pattern, in compressed columns. That is lower or upper triangular, with the whole
// diagonal. The options are device, lambda, relative_lambda and center, as for spargo_vecchia_fit.
spargo_status spargo_vecchia_fit_pattern(spargo_vecchia **model,
                                         spargo_value_type value_type,
                                         int64_t num_samples,
                                         int64_t num_sites,
                                         const void *samples,
                                         spargo_index_type index_type,
                                         int64_t index_base,
                                         const void *offsets,
                                         const void *rows,
                                         const char *options);

// The figures of a model.
spargo_status spargo_vecchia_describe(const spargo_vecchia *model, spargo_vecchia_summary *summary);

// T in compressed columns, with the sites in your order. `offsets` gets num_sites + 1 indices, and `rows` and `values`
// get the summary's nnz items.
spargo_status spargo_vecchia_factor(const spargo_vecchia *model,
                                    spargo_index_type index_type,
                                    int64_t index_base,
                                    void *offsets,
                                    void *rows,
                                    double *values);

// The field's mean at each site.
spargo_status spargo_vecchia_mean(const spargo_vecchia *model, double *means);

// The log-density of each of `num_samples` samples, which come as they do for a fit.
spargo_status spargo_vecchia_log_likelihoods(const spargo_vecchia *model,
                                             spargo_value_type value_type,
                                             int64_t num_samples,
                                             const void *samples,
                                             double *log_likelihoods);

// Writes a model as an .npz file, whole or not at all. Python and the command line open it too.
spargo_status spargo_vecchia_save(const spargo_vecchia *model, const char *path);

// Reads such a file. `device` is "cpu", "cuda", "cuda:N", or NULL for the CPU.
spargo_status spargo_vecchia_load(spargo_vecchia **model, const char *path, const char *device);

// Frees a model.
spargo_status spargo_vecchia_destroy(spargo_vecchia *model);

// Makes the ranks of a communicator; spargo_ranks_from_mpi in spargo_mpi.h calls this for you. It takes over the
// communicator's context, also if it fails.
//
// This call is collective: all ranks make it, in the same order. So is every call on a distributed matrix or its
// solver, except those for the report. An error on one rank is then the same error on all, unless it is that of the
// call's first argument.
spargo_status spargo_ranks_create(spargo_ranks **ranks, const spargo_communicator *communicator);

// Makes a distributed matrix from each rank's consecutive rows. Rank 0 has the first rows, and a rank may have none.
// `block_rows` counts this rank's rows of blocks, and `offsets` starts at `index_base` on every rank. `columns` count
// the blocks of the whole matrix. The device "cuda" is a GPU by the rank's number within its machine. The rest is as
// for spargo_matrix_from_blocks.
//
// It serves spargo_solver_create, which then iterates, and spargo_matrix_apply. Every vector has this rank's entries.
spargo_status spargo_matrix_from_own_rows(spargo_matrix **matrix,
                                          const spargo_ranks *ranks,
                                          spargo_value_type value_type,
                                          spargo_index_type index_type,
                                          int64_t block_rows,
                                          int64_t block_size,
                                          spargo_layout block_layout,
                                          int64_t index_base,
                                          const void *offsets,
                                          const void *columns,
                                          const void *values,
                                          const char *device);

// Frees the ranks. Their communicator is released once their matrices and solvers are destroyed too.
spargo_status spargo_ranks_destroy(spargo_ranks *ranks);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SPARGO_H */
