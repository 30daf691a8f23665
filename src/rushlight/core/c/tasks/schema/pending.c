/* Until the matcher lands. */

static schema *read_schema(job *own, const value *given, int64_t vocabulary,
                           const token_ids *ends) {
  refuse_option(own, "Schemas are not supported.");
  return NULL;
}
static const schema_state *first_state(schema *own) { return NULL; }
static int mask_scores(schema *own, const schema_state *state, float *scores, int64_t wanted) {
  return 0;
}
static const schema_state *state_after(schema *own, const schema_state *state, int32_t token) {
  return NULL;
}
static int is_finished(const schema *own, const schema_state *state) { return 0; }
