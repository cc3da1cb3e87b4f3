/** Hashes and random ids, from the Web Crypto API. */
export declare function hex(bytes: Uint8Array): string;
export declare function randomHex(bytes: number): string;
export declare function sha256(data: string | Uint8Array | ArrayBuffer): Promise<string>;
export declare function hmac(secret: Uint8Array, text: string): Promise<Uint8Array>;
