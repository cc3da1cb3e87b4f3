/** Checks a callback's Standard Webhooks signature. */
/** Which request closed. It is only a reason to start the run again: the gate asks the server for the decision. */
export interface Callback {
    run: string;
    id: string;
    status: string;
}
export type CallbackHeaders = {
    get(name: string): string | null;
} | Record<string, string | string[] | undefined>;
/** Read a callback from the body exactly as it arrived, or throw `BadCallback`. */
export declare function verifyCallback(body: string | Uint8Array | ArrayBuffer, headers: CallbackHeaders, secret: string | undefined): Promise<Callback>;
