import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";

export interface Bound<T> {
  value: T;
  onChange(value: T): void;
}

export type Bind<D> = <K extends keyof D>(name: K) => Bound<D[K]>;

/** Holds a form's values. `bind(name)` gives the props that tie a field to one of them. */
export function useDraft<D>(initial: D): [draft: D, bind: Bind<D>] {
  const [draft, setDraft] = useState(initial);
  return [
    draft,
    (name) => ({ value: draft[name], onChange: (value) => setDraft((old) => ({ ...old, [name]: value })) }),
  ];
}

interface FieldProps extends Bound<string> {
  label: string;
  hint?: string;
  placeholder?: string;
  /** Makes it a text area. */
  rows?: number;
  kind?: "time" | "secret";
  required?: boolean;
  readOnly?: boolean;
  suggestions?: string[];
}

export function Field({ label, hint, rows, kind, suggestions, onChange, ...rest }: FieldProps): VNode {
  const id = useId();
  const shared = {
    ...rest,
    id,
    spellcheck: false,
    autocomplete: "off",
    "aria-describedby": hint && `${id}-hint`,
    onInput: (event: { currentTarget: { value: string } }): void => onChange(event.currentTarget.value),
  };
  return (
    <div class={rows ? "field full" : "field"}>
      <label for={id}>{label}</label>
      {rows && <textarea {...shared} rows={rows} />}
      {kind === "time" && <input {...shared} type="datetime-local" step={1} />}
      {kind === "secret" && <input {...shared} type="password" />}
      {!rows && !kind && <input {...shared} type="text" list={suggestions && `${id}-list`} />}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((suggestion) => (
            <option key={suggestion} value={suggestion} />
          ))}
        </datalist>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Check({ value, onChange, children }: Bound<boolean> & { children: ComponentChildren }): VNode {
  return (
    <label class="check full">
      <input type="checkbox" checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
      <span>{children}</span>
    </label>
  );
}
