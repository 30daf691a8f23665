/* Holds generated text to a JSON Schema. */

typedef struct schema schema;

/* How far one sequence has come. It is never changed, so beams can share one. */
typedef struct schema_state schema_state;

/* For a model that scores so many tokens, and ends with these. Null on failure. */
static schema *read_schema(job *own, const value *given, int64_t vocabulary, const token_ids *ends);
static const schema_state *first_state(schema *own);

/* Sets to -infinity the score of each token that cannot come next. If `wanted` is not 0, only so
 * many of the best that can, and any that tie with them, need keep theirs. */
static int mask_scores(schema *own, const schema_state *state, float *scores, int64_t wanted);

/* In the memory of the schema's job. Null on failure. */
static const schema_state *state_after(schema *own, const schema_state *state, int32_t token);

/* Whether the value is whole, and nothing can follow. */
static int is_finished(const schema_state *state);
