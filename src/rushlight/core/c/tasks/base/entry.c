/* Where sessions and jobs begin and end: for a host, and for the functions of rushlight.h. */

rl_session *rl_open_session(rushlight_model *model, const rl_services *services) {
  const allocator from = model ? *rl_allocator_of(model) : (allocator){0};
  chain *memory = NULL;
  rl_session *const own = add_to_chain(&memory, &from, sizeof *own, 1, &(outcome){0});
  if (own) *own = (rl_session){model, services, from, memory};
  return own;
}

void rl_close_session(rl_session *own) {
  if (!own) return;
  rl_end_job(own->last_job);
  leave_memo(own, NULL);
  for (keepsake *each = atomic_load(&own->keepsakes), *next; each; each = next) {
    next = each->next;
    free_chain(each->memory, own->allocator);
  }
  free_chain(own->memory, own->allocator);
}

typedef struct whole_job {
  job job;
  outcome outcome;
  values warnings;
} whole_job;

static job *begin_job(rl_session *session, void *context, outcome *result) {
  chain *memory = NULL;
  whole_job *const own = add_to_chain(&memory, &session->allocator, sizeof *own, 1, result);
  if (!own) return NULL;
  own->job = (job){session, context, &session->allocator, result, &own->warnings, memory};
  own->warnings.owner = &own->job;
  return &own->job;
}

rl_job *rl_begin_job(rl_session *session, void *context) {
  job *const own = begin_job(session, context, &(outcome){0});
  if (own) own->outcome = &((whole_job *)own)->outcome;
  return own;
}

void rl_end_job(rl_job *own) {
  if (own) free_chain(own->memory, *own->allocator);
}

void rl_fail_job(rl_job *own, rushlight_status status, const char *message) {
  fail(own->outcome, status, "%s", message);
}

rushlight_status rl_take_failure(rl_job *own, const char **message) {
  const rushlight_status status = own->outcome->status;
  own->outcome->status = RUSHLIGHT_OK;
  *message = own->outcome->message;
  return status;
}

const rushlight_value *rl_warnings_of(rl_job *own) {
  values list = {own};
  put_list(&list, NULL, own->warnings);
  return last_of(&list);
}

/* For a public function, which ends with rl_leave unless this gives a status. The job fails into
 * the model's own message. To make its results last until the next call, give it to `retain`. */
static rushlight_status enter_task(rushlight_model *model, job **made) {
  outcome *result;
  const rushlight_status status = rl_enter(model, &result);
  if (status) return status;
  rl_lodger *const lodger = rl_lodger_of(model);
  lodger->leave = rl_close_session;
  if (!lodger->session) lodger->session = rl_open_session(model, rl_own_services());
  if (!lodger->session) run_out_of_memory(result);
  *made = lodger->session ? begin_job(lodger->session, model, result) : NULL;
  return *made ? RUSHLIGHT_OK : rl_leave(model);
}

static void retain(job *own) {
  rl_end_job(own->session->last_job);
  own->session->last_job = own;
}
