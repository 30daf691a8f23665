/* What the FlatBuffers payloads of handles share: an identifier, a version and a table of terms. */

enum { PAYLOAD_VERSION, PAYLOAD_TERMS };

/* From here on, tables and terms are the payload's, and `damaged` blames it. It gives no table if
 * the load has failed, or if a later release wrote the payload, which `reason` then says. */
static table open_payload(loading *load, const rl_handle *handle, const char *what,
                          const char *identifier, int64_t last_version, phrase *reason) {
  phrase label = {0};
  append(&label, "The %s of %.400s", what, spell_kernel(handle).text);
  load->label = keep_text(load, label.text);
  load->encoded = handle->payload;
  load->allowance = RL_MOST_REPEATS * handle->payload.bytes;
  if (number_at(load, 4, 4) != (int64_t)little_endian(identifier, 4))
    damaged(load, "its payload is of another kind");
  const table root = {follow(load, 0)};
  const int64_t version = uint_of(load, root, PAYLOAD_VERSION);
  if (version > last_version)
    append(reason, "its %s has version %jd, and this release reads %jd. Upgrade Rushlight.", what,
           version, last_version);
  else if (read_terms(load, root, PAYLOAD_TERMS, &handle->signature))
    return root;
  return (table){0};
}
