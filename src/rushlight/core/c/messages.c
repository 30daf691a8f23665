/* The words for statuses, and for the parts of a file. */

const char *rushlight_status_message(rushlight_status status) {
  static const char messages[] =
      "No error.\0"
      "An argument is null or out of range, or names no method. Check the call against the "
      "header.\0"
      "The file cannot be read. Check its path and permissions.\0"
      "The file is truncated or damaged. Copy it again.\0"
      "These are not this model's weights. Use the file that was written with this library.\0"
      "This CPU lacks the instructions that the model was compiled for. Bundle it for the whole "
      "platform.\0"
      "There is not enough memory. Use smaller inputs, or a larger arena.\0"
      "An input has the wrong type or shape. Compare it with the method's description.\0"
      "The model refused a value in its inputs, such as an index that is out of range.\0"
      "An earlier call failed after it had begun to write the model's state. Call reset() to start "
      "again from the first state.\0"
      "Another thread is using this model. Give each thread a clone.\0"
      "The file was overwritten, or is open for writing. Create the model again, and replace a "
      "file by renaming.\0"
      "The call was stopped by the model's cancel().\0"
      "The file needs a later release. Upgrade Rushlight here, or compile the model again.\0"
      "The model needs an operator that this library lacks. Register it, or run it from Python.\0"
      "A library or an operator does not fit the model. Use those that it was compiled with.";
  return (size_t)status <= RUSHLIGHT_CANNOT_BIND ? nth_text(messages, status) : "No such status.";
}

static int32_t size_of(int64_t dtype) {
  return is_below(dtype, sizeof RL_SIZE_OF) ? RL_SIZE_OF[dtype] : 0;
}

const char *rushlight_dtype_name(int32_t dtype) {
  return size_of(dtype) ? RL_DTYPE_NAMES[dtype] : NULL;
}

static const char *spell_dtype(int32_t dtype) {
  return size_of(dtype) ? RL_DTYPE_NAMES[dtype] : "no known dtype";
}

static void append_size(phrase *to, const rl_term *size, int is_nested) {
  if (size->kind == RL_TERM_TEXT) return append(to, NAME, size->text);
  if (size->kind != RL_TERM_FORMULA) return append(to, "%jd", size->value);
  const char *const sign = size->parts[0]->text;
  const int is_call = size->operation == RL_SIZE_MIN || size->operation == RL_SIZE_MAX;
  if (is_call || is_nested) append(to, "%s(", is_call ? sign : "");
  for (int32_t n = 1; n < size->count && !is_full(to); n++) {
    if (n > 1) is_call ? append(to, ", ") : append(to, " %s ", sign);
    append_size(to, size->parts[n], !is_call);
  }
  if (is_call || is_nested) append(to, ")");
}

static phrase spell_size(const rl_term *size) {
  phrase words = {0};
  append_size(&words, size, 0);
  return words;
}

static phrase spell_kernel(const rl_handle *handle) {
  phrase words = {0};
  append(&words, "%s@%s/%s#%s", handle->model->text, handle->version->text, handle->method->text,
         handle->content_hash->text);
  return words;
}

/* In a model's own message, {0} and {1} stand for the numbers. */
static int fail_check(outcome *own, const char *message, const int64_t *details) {
  if (own->status) return 0;
  own->status = RUSHLIGHT_FAILED_CHECK;
  char *to = own->message;
  for (; *message && to < own->message + sizeof own->message - 24; message++) {
    if (strncmp(message, "{0}", 3) != 0 && strncmp(message, "{1}", 3) != 0) {
      *to++ = *message;
      continue;
    }
    phrase number = {0};
    append(&number, "%jd", details[message[1] - '0']);
    memcpy(to, number.text, 24);
    to += strlen(number.text);
    message += 2;
  }
  if (*message) mend_cut(own->message, to);
  *to = 0;
  return 0;
}
