export { verifyCallback, type Callback, type CallbackHeaders } from "./callback.js";
export {
  BadCallback,
  Completed,
  ConfigurationError,
  FoldlineError,
  Halted,
  InDoubt,
  MaskedAnswer,
  NoAnswer,
  NotApproved,
  Rejected,
  ServerError,
  StepDrift,
  StepFailed,
  Suspended,
  Unavailable,
  Unrestorable,
} from "./errors.js";
export type { Json } from "./json.js";
export { Run, type EventFields, type ModelCall, type ModelReply, type RunOptions } from "./run.js";
export type { GateContext, GateOptions, QuestionOptions } from "./steps.js";
