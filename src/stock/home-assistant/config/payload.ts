import { parseJson } from '../../jinja/json.ts';
import { type Template, TemplateError } from '../../jinja/template.ts';
import type { StockMessage } from '../../message.ts';

export interface StateTemplate {
  readonly compiled: Template;
  readonly usesJson: boolean;
  /** Beside `value` and `value_json`. */
  readonly variables?: Record<string, unknown>;
}

/** A message as its entities read it. Its JSON is parsed once, and only if one of them asks. */
export class Payload {
  readonly message: StockMessage;
  readonly text: string;
  /** When it came, by its interpreter's clock. It is 0 for one that came earlier, or is a stored copy. */
  readonly at: number;
  #parsed: { value: string; value_json: unknown } | undefined;

  constructor(message: StockMessage, at: number) {
    this.message = message;
    this.text = message.payload.toString();
    this.at = at;
  }

  /** Undefined if it is not JSON. */
  get json(): unknown {
    return this.#variables().value_json;
  }

  /** Undefined if the message lacks what the template reads, as it may when several entities share a topic. */
  through(template: StateTemplate | undefined): string | undefined {
    if (!template) return this.text;
    const { compiled, usesJson, variables } = template;
    const given = usesJson ? this.#variables() : { value: this.text };
    try {
      return compiled.render(variables ? { ...variables, ...given } : given).trim();
    } catch (error) {
      if (this.text === '') return undefined;
      if (usesJson && this.json === undefined) throw new Error('its state is not JSON', { cause: error });
      if (error instanceof TemplateError && /undefined/i.test(error.message)) return undefined;
      throw error;
    }
  }

  #variables(): { value: string; value_json: unknown } {
    return (this.#parsed ??= { value: this.text, value_json: jsonIn(this.text) });
  }
}

function jsonIn(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
