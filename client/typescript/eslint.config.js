import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const globals = Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, "readonly"]));

export default defineConfig(
  { ignores: ["build", "dist"] },
  js.configs.recommended,
  typescript.configs.strict,
  { files: ["**/*.js"], languageOptions: { globals } },
  {
    // The core runs wherever there is `fetch`.
    files: ["src/*.ts"],
    rules: {
      "no-restricted-imports": ["error", { patterns: [{ regex: "^[^.]" }] }],
      "no-restricted-globals": ["error", "process", "Buffer"],
    },
  },
);
