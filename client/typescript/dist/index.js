export { verifyCallback } from "./callback.js";
export { BadCallback, Completed, ConfigurationError, FoldlineError, Halted, InDoubt, MaskedAnswer, NoAnswer, NotApproved, Rejected, ServerError, StepDrift, StepFailed, Suspended, Unavailable, Unrestorable, } from "./errors.js";
export { Run } from "./run.js";
