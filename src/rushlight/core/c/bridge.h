/* What the runtime lends to the tasks, which are a source of their own so that a bundle, or an app
 * that links statically, can go without them. */

/* The tasks' place in a model. */
typedef struct rl_lodger {
  rl_session *session;
  void (*leave)(rl_session *session);
  atomic_uint cancellations;
} rl_lodger;

rl_lodger *rl_lodger_of(rushlight_model *model);
const allocator *rl_allocator_of(const rushlight_model *model);

/* Whether its outputs are known by their names. A named tuple's are known by their positions. */
int rl_gives_dict(const rushlight_model *model, const rushlight_method *method);

/* Between these two the model is busy, a cancellation holds, and failures go to *result. */
rushlight_status rl_enter(rushlight_model *model, outcome **result);
rushlight_status rl_leave(rushlight_model *model);

/* Their context is a model that has been entered. */
const rl_services *rl_own_services(void);
