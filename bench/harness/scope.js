/** Undoes what was set up, last first. */
export class Scope {
  #steps = [];
  #shared = new Map();

  defer(step) {
    this.#steps.push(step);
  }

  /** Makes the thing of this name on first use. */
  once(name, make) {
    if (!this.#shared.has(name)) this.#shared.set(name, make());
    return this.#shared.get(name);
  }

  async close() {
    this.#shared.clear();
    while (this.#steps.length > 0) {
      try {
        await within(30_000, "Tidying up", this.#steps.pop()());
      } catch (error) {
        console.error(error.message);
      }
    }
  }
}

export async function within(ms, what, promise) {
  let timer;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} took more than ${ms / 1000} s.`)), ms);
  });
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
  }
}
