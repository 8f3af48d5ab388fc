// Names for the type check. The API's own types are made from its OpenAPI description by .ci/check-workbench.

import type { components, paths } from "../../../.tools/web/openapi";

declare global {
  type Api = components["schemas"];
  type Run = Api["RunView"];
  type Step = Api["StepView"];

  type Method = "get" | "post" | "put" | "delete";
  type Route<M extends Method> = {
    [P in keyof paths]: paths[P][M] extends { responses: unknown } ? P : never;
  }[keyof paths];
  type AsJson<T> = { content: { "application/json": T } };
  type Reply<M extends Method, P extends keyof paths> = paths[P][M] extends {
    responses: { 200: AsJson<infer T> };
  }
    ? T
    : never;
  type Sent<M extends Method, P extends keyof paths> = paths[P][M] extends { requestBody?: AsJson<infer T> }
    ? T
    : never;

  type Address = { path: string; page: string; id: string; query: Record<string, string> };
  /** Runs once, and returns what draws the page. The signal aborts when the page is left. */
  type View = (address: Address, signal: AbortSignal) => () => unknown;
  type Life = { signal: AbortSignal; element: HTMLElement };
  type Choose = (step: string) => void;

  interface JSON {
    rawJSON(text: string): object;
    isRawJSON(value: unknown): boolean;
    parse(text: string, reviver: (key: string, value: any, context: { source: string }) => any): any;
  }
  var trustedTypes:
    { createPolicy(name: string, rules: object): { createHTML(html: string): string } } | undefined;
}
