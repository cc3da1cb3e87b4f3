/** Two starts of one run at once, as when a callback comes twice or two answers come close together. */
import { InDoubt, type Suspended } from "./errors.js";
import { type Journal } from "./journal.js";
import { Patience } from "./patience.js";
/** If another start completed the run meanwhile, this one's last event must not leave it waiting for nothing. */
export declare function keepCompletion(journal: Journal, patience: Patience): Promise<void>;
/** If another start is at work or has ended the run, this one must not fail it. */
export declare function leaveToRival(journal: Journal, patience: Patience): Promise<boolean>;
/**
 * Two starts may each run one of two parallel gates and leave over the other. Then a third must go on.
 * Only a start that has claimed something asks for one, so this comes to an end.
 */
export declare function wakeIfMoreToDo(journal: Journal, why: Suspended | InDoubt, patience: Patience): Promise<void>;
